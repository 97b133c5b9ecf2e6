// The links and the shared memory through which a rank reaches the others.
#pragma once

#include <unordered_map>

#include "worker/core/roster.hpp"
#include "worker/cpu/layout.hpp"
#include "worker/cpu/waiter.hpp"

namespace trun::worker {

/// Knows which ranks are on which host, and how to reach them. A "host" here is a run of ranks that
/// share memory. A rank that could not share it counts as a host of its own.
class Fabric {
 public:
  struct Parts {
    const Roster& roster;  ///< This and `supervisor` must outlive the fabric.
    const std::vector<Readiness>& readiness;
    Rank rank;
    std::unique_ptr<HostMemory> memory;
    Descriptor listener;
    Supervisor& supervisor;
  };

  /// Returns null for a rank that is alone on its host, or cannot reach the first rank's memory.
  [[nodiscard]] static std::unique_ptr<HostMemory> map_memory(const Roster& roster, Rank rank);

  explicit Fabric(Parts parts);

  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] std::uint32_t size() const { return roster_.size(); }
  [[nodiscard]] std::uint32_t host() const { return host_; }
  [[nodiscard]] std::uint32_t hosts() const { return hosts_; }
  [[nodiscard]] Rank first_of(std::uint32_t index) const { return firsts_[index]; }
  /// These two give this rank's index on its host, and the number of ranks there.
  [[nodiscard]] std::uint32_t local_index() const { return local_index_; }
  [[nodiscard]] std::uint32_t local_count() const { return local_count_; }
  /// Returns the number of ranks on the smallest host. That many ranks of each host can talk to
  /// other hosts at once.
  [[nodiscard]] std::uint32_t lanes() const { return lanes_; }

  [[nodiscard]] Link& link_to(Rank peer, Traffic traffic) { return link(peer, traffic, true); }
  [[nodiscard]] Link& link_from(Rank peer, Traffic traffic) { return link(peer, traffic, false); }
  [[nodiscard]] Waiter& waiter() { return *waiter_; }

  // The remaining calls need more than one rank on the host.
  [[nodiscard]] SharedSlot& shared_slot(std::uint32_t at) const {
    return reinterpret_cast<SharedSlot*>(memory_->data())[at];
  }
  void publish(std::atomic<std::uint64_t>& counter, std::uint64_t value) const {
    counter.store(value, std::memory_order_release);
    memory_->notify();
  }
  /// Waits until a counter in the slot of the local rank `at` has reached `value`.
  void await(std::uint32_t at, const std::atomic<std::uint64_t>& counter, std::uint64_t value) {
    waiter_->until(
        [&] { return counter.load(std::memory_order_acquire) >= value; },
        [&] { return Wakeups{.neighbours = {at}, .peer = Rank(rank_ - local_index_ + at)}; });
  }
  /// Runs a barrier among this host's ranks.
  void step();

 private:
  Link& link(Rank peer, Traffic traffic, bool sending);

  const Roster& roster_;
  Rank rank_;
  std::vector<Rank> firsts_;  ///< These are the hosts' first ranks, and then the world size.
  std::uint32_t host_ = 0;
  std::uint32_t hosts_ = 0;
  std::uint32_t local_index_ = 0;
  std::uint32_t local_count_ = 0;
  std::uint32_t lanes_ = UINT32_MAX;
  std::uint64_t steps_ = 0;
  std::unique_ptr<HostMemory> memory_;
  std::unique_ptr<TcpMesh> mesh_;
  std::optional<Waiter> waiter_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Link>> links_;
};

}  // namespace trun::worker
