// The agent's view of one attempt's keeper.
#pragma once

#include <set>

#include "orchestrator/agent/host_events.hpp"
#include "orchestrator/agent/keeper/stop_deadline.hpp"

namespace trun {

/// Gives the keeper its orders and passes on its reports. If the keeper dies, falls silent or
/// overruns a stop, this takes over and has the ranks killed. It does no I/O.
class KeeperWatch {
 public:
  /// `actions` must outlive this. The keeper has `patience` to answer a lease.
  KeeperWatch(HostActions& actions, Rank first_rank, Duration patience)
      : actions_(actions), first_rank_(first_rank), patience_(patience) {}

  void order(const KeeperOrder& order, Instant now);
  void receive(const KeeperReport& report);
  void on_keeper_exit(int wait_status);
  void on_cleared(const std::vector<std::int32_t>& survivors);
  void on_gpus_checked(GpuTroubles found);
  void tick(Instant now);

  [[nodiscard]] Instant next_tick() const;
  /// Tells whether Finished has been sent.
  [[nodiscard]] bool is_over() const { return phase_ == Phase::over; }
  void check_invariants() const;

 private:
  enum class Phase : std::uint8_t { watching, clearing, awaiting_gpus, over };
  enum class GpuCheck : std::uint8_t { not_asked, running, done };

  void take_over();
  void leave(const std::string& what_the_keeper_did);
  void finish();
  void send(FromAgent message) { actions_.emplace_back(host_action::Send{std::move(message)}); }

  HostActions& actions_;
  Rank first_rank_;
  Duration patience_;
  Phase phase_ = Phase::watching;
  GpuCheck gpu_check_ = GpuCheck::not_asked;
  StopDeadline deadline_;
  std::optional<Instant> unanswered_since_;
  Instant lease_end_ = Instant::max();  ///< This is the end of the last lease that the keeper got.
  int pauses_unconfirmed_ = 0;
  std::set<Rank> running_;
  Finished finished_;
};

}  // namespace trun
