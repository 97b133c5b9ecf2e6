// Every decision that an agent takes about its lease, its ranks and its own end.
#pragma once

#include "orchestrator/agent/keeper_watch.hpp"
#include "orchestrator/agent/lease.hpp"

namespace trun {

/// The agent's state machine. It does no I/O and reads no clock.
///
/// Deadlines are judged before each event. So an agent that was frozen for longer than its lease
/// obeys none of the orders that have waited for it.
class HostMachine {
 public:
  explicit HostMachine(Instant now) : now_(now), lease_(now) {}
  HostMachine(const HostMachine&) = delete;
  HostMachine& operator=(const HostMachine&) = delete;

  /// Throws ProtocolError for a message that no sound launcher sends; LauncherGone must follow.
  [[nodiscard]] HostActions step(HostEvent event, Instant now);
  /// Returns Instant::max() if nothing is due.
  [[nodiscard]] Instant next_tick() const;

  void check_invariants() const;

 private:
  enum class Phase : std::uint8_t { serving, leaving, exiting };

  void handle(host_event::Tick /*tick*/) {}
  void handle(host_event::Received received);
  void handle(host_event::LauncherGone gone);
  void handle(host_event::Capped capped);
  void handle(host_event::Signalled signalled);
  void handle(host_event::StartFailed failed);
  void handle(const host_event::Reported& reported);
  void handle(host_event::KeeperExited exited);
  void handle(const host_event::Cleared& cleared);

  void handle(host_event::GpusChecked checked);

  void take_survey(Survey survey);
  void prepare(ToAgent message);
  void start_ranks(Start start);
  void renew_lease(const Heartbeat& echo);
  void pause(const Pause& order);

  void check_deadlines();
  void lend_lease();
  void order_keeper(const KeeperOrder& order);
  /// Stops the ranks without the launcher's order, and leaves once they are gone.
  void abandon_ranks();
  void drop_launcher();
  void leave_when_idle() { phase_ = std::max(phase_, Phase::leaving); }
  void send(FromAgent message) { actions_.emplace_back(host_action::Send{std::move(message)}); }

  Instant now_;
  HostActions actions_;
  Phase phase_ = Phase::serving;
  Lease lease_;
  bool is_surveyed_ = false;
  Duration orphan_grace_{};
  std::optional<KeeperWatch> attempt_;
};

}  // namespace trun
