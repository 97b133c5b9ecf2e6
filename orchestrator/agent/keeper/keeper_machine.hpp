// Decides when a host's ranks start, and how they and all that they started are ended.
#pragma once

#include <deque>
#include <map>

#include "orchestrator/agent/keeper/keeper_events.hpp"
#include "orchestrator/agent/keeper/stop_deadline.hpp"

namespace trun {

/// The keeper's state machine. It does no I/O and reads no clock.
///
/// A stop sends SIGTERM to the ranks' process groups and waits for them. It then sends SIGTERM to
/// the strays, which are the processes that have left those groups, and SIGKILL to whatever is
/// left. The end of the grace or of the lease skips to that last step.
class KeeperMachine {
 public:
  /// `task` must outlive this.
  explicit KeeperMachine(const KeeperTask& task);

  [[nodiscard]] std::vector<KeeperAction> step(const KeeperEvent& event, Instant now);

  /// Returns Instant::max() if only an order or an exit can change anything.
  [[nodiscard]] Instant next_tick() const;
  /// The next Tick must tell whether these groups have a process. Mostly there are none, because
  /// the search reads all of /proc.
  [[nodiscard]] std::set<ProcessId> awaited_groups() const;
  [[nodiscard]] bool is_done() const { return phase_ == Phase::done; }

  void check_invariants() const;

 private:
  enum class Phase : std::uint8_t {
    starting,       ///< Started has not been reported yet.
    running,        ///< No stop has begun.
    settling,       ///< The ranks had all exited by themselves, and their helpers may finish.
    terminating,    ///< The ranks' groups have had SIGTERM.
    ending_strays,  ///< Every descendant has had SIGTERM.
    killing,        ///< Cleared is awaited.
    done,
  };

  void handle(const keeper_event::Tick& tick);
  void handle(const keeper_event::Ordered& ordered);
  void handle(keeper_event::AgentGone gone);
  void handle(const keeper_event::RankStarted& started);
  void handle(const keeper_event::RankNotStarted& failed);
  void handle(const keeper_event::Reaped& reaped);
  void handle(const keeper_event::Cleared& cleared);

  void obey(const KeeperLease& lease);
  void obey(const Stop& stop);
  void obey(const SendSignal& send);
  void obey(const Pause& pause);
  void obey(const Respawn& respawn);
  void obey(const KillRank& kill);

  [[nodiscard]] bool has_lease_expired() const { return lease_end_ && now_ >= *lease_end_; }
  [[nodiscard]] bool may_start_a_rank() const;
  void report_start();
  void begin_stop();
  void continue_stop(const keeper_event::Tick& tick);
  void kill_everything();
  void tell(KeeperReport report) { actions_.emplace_back(keeper_action::Tell{std::move(report)}); }

  const KeeperTask& task_;
  Instant now_;
  std::vector<KeeperAction> actions_;
  Phase phase_ = Phase::starting;
  Instant phase_end_;  ///< This limits `settling` and `ending_strays`.
  std::optional<Instant> lease_end_;
  StopDeadline deadline_;
  /// One rank starts at each Tick, so that orders are read in between.
  std::deque<keeper_action::StartRank> to_start_;
  Started started_;
  /// These wait for the end of `starting`, because Started comes first and covers every rank.
  std::vector<RankExited> early_exits_;
  std::vector<SendSignal> early_signals_;
  std::map<ProcessId, Rank> running_;
  std::set<ProcessId> groups_;
  int signal_sent_ = 0;
};

}  // namespace trun
