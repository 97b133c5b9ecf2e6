// Explains what goes wrong at PyTorch's store.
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
  /// Says why the store hung up on a client, or is empty.
  [[nodiscard]] const std::string& dropped() const { return dropped_; }

 private:
  Context& context_;
  const Plan& plan_;
  std::uint16_t port_;
  bool refusal_told_ = false;
  std::string dropped_;
  std::optional<Instant> since_;  ///< This is set while only some ranks have joined.
  Instant next_round_;
  std::set<HostIndex> awaited_;
  std::set<Rank> joined_;
  std::vector<Rank> missing_;  ///< The last whole round found these missing.
};

}  // namespace trun
