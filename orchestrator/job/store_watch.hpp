#pragma once

#include <set>

#include "orchestrator/job/context.hpp"

namespace trun {

/// Finds the ranks that keep the others waiting in PyTorch's init_process_group.
class StoreWatch {
 public:
  /// `context` and `plan` must outlive this.
  StoreWatch(Context& context, const Plan& plan, std::uint16_t port)
      : context_(context), plan_(plan), port_(port) {}

  void update(const StoreState& state);
  void receive(HostIndex host, const StoreClients& clients);
  void tick();
  [[nodiscard]] std::optional<WaitingStatus> waiting() const;

 private:
  Context& context_;
  const Plan& plan_;
  std::uint16_t port_;
  bool refusal_told_ = false;
  std::optional<Instant> since_;  ///< While some ranks have joined, but not all.
  Instant next_round_;
  std::set<HostIndex> awaited_;
  std::set<Rank> joined_;
  std::vector<Rank> missing_;  ///< As of the last whole round.
};

}  // namespace trun
