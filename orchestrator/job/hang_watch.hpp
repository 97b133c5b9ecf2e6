// Notices ranks that have fallen silent, and gathers their stacks.
#pragma once

#include <set>

#include "orchestrator/job/context.hpp"
#include "orchestrator/job/stack_round.hpp"

namespace trun {

/// Notices an attempt that has gone quiet, and gathers stacks.
class HangWatch {
 public:
  /// All three must outlive this. `busy` are the hosts that still have ranks.
  HangWatch(Context& context, const Plan& plan, const std::set<HostIndex>& busy)
      : context_(context), plan_(plan), busy_(busy), last_activity_(context.now) {}

  /// Output, a finished collective, or a reader that holds the ranks back.
  void note_activity() { last_activity_ = context_.now; }
  /// Warns of silence, and asks for stacks at the stall timeout. Call it while the ranks run.
  void check();

  void ask_stacks();
  void receive(HostIndex host, Stacks stacks);
  void host_ended(HostIndex host);
  /// Shows the stacks once they are there. Returns the failure if they are those of a stall.
  [[nodiscard]] std::optional<Failure> collect();

 private:
  [[nodiscard]] std::optional<Rank> only_rank_left() const;
  void warn_of_stragglers(Duration quiet);
  [[nodiscard]] Failure describe_stall(const StackRound& round) const;

  Context& context_;
  const Plan& plan_;
  const std::set<HostIndex>& busy_;
  Instant last_activity_;
  // Each is the start of the silence that was last warned of.
  std::optional<Instant> halfway_warned_;
  std::optional<Instant> stragglers_warned_;
  std::optional<StackRound> round_;
  bool stalled_ = false;
};

}  // namespace trun
