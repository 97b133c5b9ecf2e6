// The rendezvous and the store of each of a job's worlds.
#pragma once

#include <deque>
#include <functional>

#include "orchestrator/job/collectives.hpp"
#include "orchestrator/job/store_watch.hpp"

namespace trun {

/// An ordinary job or a pool is one world, and each role of trun.toml is one. Inside, ranks have
/// their world's numbers. This class's methods take and return the job's.
class Worlds {
 public:
  /// `context` and `plan` must outlive this. `on_activity` hears of each collective that ends.
  Worlds(Context& context, const Plan& plan, const std::vector<std::uint16_t>& master_ports,
         std::function<void()> on_activity);

  /// Returns false, and leaves the message alone, if it is not for a world. Throws ProtocolError.
  [[nodiscard]] bool receive(HostIndex host, FromAgent& message);
  void rank_exited(Rank rank);
  void tick(bool is_stopping);

  /// Returns the longest wait.
  [[nodiscard]] std::optional<WaitingStatus> waiting() const;
  [[nodiscard]] std::optional<Collectives::Cause> cause_of_exit(Rank rank, int exit_code) const;
  /// Says why a store hung up on a client, or is empty.
  [[nodiscard]] std::string dropped() const;
  /// Once every rank of a world has called `trun checkpoint`, this returns what lets them go on.
  [[nodiscard]] Actions take_release_after_save() { return std::exchange(release_after_save_, {}); }

 private:
  struct World {
    World(Context& context, const Plan& own, std::uint16_t port)
        : plan(own), collectives(own, context.spec.timing), store(context, own, port) {}
    const Plan& plan;
    Collectives collectives;
    StoreWatch store;
    std::vector<Rank> job_ranks;
  };

  [[nodiscard]] std::pair<std::uint32_t, Rank> locate(Rank rank) const;
  /// Runs `deed`, and marks what it sends as the world's.
  void within(std::uint32_t index, const std::function<void(World&)>& deed);
  [[nodiscard]] bool serve(World& world, HostIndex host, FromAgent& message);
  void arrive(World& world, HostIndex host, Arrivals batch);

  Context& context_;
  const Plan& plan_;
  std::function<void()> on_activity_;
  std::deque<World> worlds_;
  Actions release_after_save_;
};

/// Throws ProtocolError unless the plan puts the rank on the host.
void check_rank(const Plan& plan, HostIndex host, Rank rank);

}  // namespace trun
