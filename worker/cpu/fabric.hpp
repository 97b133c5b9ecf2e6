#pragma once

#include <unordered_map>

#include "worker/core/roster.hpp"
#include "worker/cpu/layout.hpp"
#include "worker/cpu/waiter.hpp"

namespace trun::worker {

/// Who is where, and the ways to reach them. A "host" here is a run of ranks that share memory;
/// ranks that could not share it are a host each.
class Fabric {
 public:
  struct Parts {
    const Roster& roster;  ///< Must outlive the fabric, as must `supervisor`.
    const std::vector<Readiness>& readiness;
    Rank rank;
    std::unique_ptr<HostMemory> memory;
    Descriptor listener;
    Supervisor& supervisor;
  };

  /// Null for a rank that is alone on its host, or cannot reach the first rank's memory.
  [[nodiscard]] static std::unique_ptr<HostMemory> map_memory(const Roster& roster, Rank rank);

  explicit Fabric(Parts parts);

  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] std::uint32_t size() const { return roster_.size(); }
  [[nodiscard]] std::uint32_t host() const { return host_; }
  [[nodiscard]] std::uint32_t hosts() const { return hosts_; }
  [[nodiscard]] Rank first_of(std::uint32_t index) const { return firsts_[index]; }
  /// This rank among its host's, and their number.
  [[nodiscard]] std::uint32_t place() const { return place_; }
  [[nodiscard]] std::uint32_t places() const { return places_; }
  /// The ranks of the smallest host: that many of each host can talk to the others at once.
  [[nodiscard]] std::uint32_t lanes() const { return lanes_; }

  [[nodiscard]] Link& link_to(Rank peer, Traffic traffic) { return link(peer, traffic, true); }
  [[nodiscard]] Link& link_from(Rank peer, Traffic traffic) { return link(peer, traffic, false); }
  [[nodiscard]] Waiter& waiter() { return *waiter_; }

  // The rest needs more than one place.
  [[nodiscard]] Desk& desk(std::uint32_t at) const {
    return reinterpret_cast<Desk*>(memory_->data())[at];
  }
  void publish(std::atomic<std::uint64_t>& counter, std::uint64_t value) const {
    counter.store(value, std::memory_order_release);
    memory_->ring();
  }
  /// Until a counter on the desk at `at` has reached `value`.
  void await(std::uint32_t at, const std::atomic<std::uint64_t>& counter, std::uint64_t value) {
    waiter_->until([&] { return counter.load(std::memory_order_acquire) >= value; },
                   [&] { return Wakeups{.neighbours = {at}, .peer = rank_ - place_ + at}; });
  }
  /// A barrier among this host's ranks.
  void step();

 private:
  Link& link(Rank peer, Traffic traffic, bool sending);

  const Roster& roster_;
  Rank rank_;
  std::vector<Rank> firsts_;  ///< With the world size at the end.
  std::uint32_t host_ = 0;
  std::uint32_t hosts_ = 0;
  std::uint32_t place_ = 0;
  std::uint32_t places_ = 0;
  std::uint32_t lanes_ = UINT32_MAX;
  std::uint64_t steps_ = 0;
  std::unique_ptr<HostMemory> memory_;
  std::unique_ptr<TcpMesh> mesh_;
  std::optional<Waiter> waiter_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Link>> links_;
};

}  // namespace trun::worker
