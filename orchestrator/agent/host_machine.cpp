#include "orchestrator/agent/host_machine.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "base/wait_status.hpp"

namespace trun {

HostActions HostMachine::step(HostEvent event, Instant now) {
  now_ = now;
  check_deadlines();
  std::visit([this](auto& each) { handle(std::move(each)); }, event);
  if (const auto heartbeat = lease_.take_heartbeat(now_)) send(*heartbeat);
  if (attempt_ && attempt_->is_over()) attempt_.reset();
  if (phase_ == Phase::leaving && !attempt_) {
    phase_ = Phase::exiting;
    actions_.emplace_back(host_action::Exit{});
  }
  return std::exchange(actions_, {});
}

Instant HostMachine::next_tick() const {
  return std::min(lease_.next_tick(), attempt_ ? attempt_->next_tick() : Instant::max());
}

void HostMachine::check_invariants() const {
  TRUN_ASSERT(!attempt_ || is_surveyed_);
  TRUN_ASSERT((phase_ == Phase::leaving) == (phase_ != Phase::serving && attempt_));
  TRUN_ASSERT(!lease_.is_given_up() || phase_ != Phase::serving);
  TRUN_ASSERT(lease_.end() > now_);
  if (attempt_) attempt_->check_invariants();
}

void HostMachine::check_deadlines() {
  if (now_ >= lease_.end()) {
    send(Leaving{formatted("it heard nothing from the launcher for {} (--host-timeout)",
                           format_duration(lease_.length()))});
    drop_launcher();
  }
  if (attempt_) attempt_->tick(now_);
}

void HostMachine::handle(host_event::Received received) {
  if (lease_.is_given_up()) return;
  const auto obey = Overloaded{
      [&](Survey& survey) { take_survey(std::move(survey)); },
      [&](Start& start) { start_ranks(std::move(start)); },
      [&](Heartbeat& echo) { renew_lease(echo); },
      [&](Pause& order) { pause(order); },
      [&](Dismiss&) { leave_when_idle(); },
      [&]<OneOf<Probe, Stage, UseSource, ContentBlock, Inspect, CleanCache, ListOutputs,
                WantContent, ContentCredit, JoinCheckpoints, LookAtFolder, CaptureFiles,
                AnnounceGeneration, CollectContent, CommitGeneration, RestoreFolder, Relayed,
                StartVoter, ReadRecords, ReadLogs, AskJob, HoldClaims, Announce, AskUse>
              Message>(Message& message) { prepare(std::move(message)); },
      [&]<OneOf<Stop, SendSignal, Respawn, KillRank> Order>(Order& order) { order_keeper(order); },
      [&]<class Message>(Message& message) {
        if (attempt_) actions_.emplace_back(host_action::Serve{std::move(message)});
      },
  };
  std::visit(obey, received.message);
}

void HostMachine::take_survey(Survey survey) {
  if (attempt_) throw ProtocolError("a survey while ranks are running");
  if (survey.command.empty()) throw ProtocolError("a job without a command");
  if (!is_surveyed_) {
    is_surveyed_ = true;
    orphan_grace_ = survey.orphan_grace;
    lease_.begin(survey.host_timeout, now_);
  }
  prepare(std::move(survey));
}

void HostMachine::prepare(ToAgent message) {
  if (!is_surveyed_) throw ProtocolError("a message before the survey");
  actions_.emplace_back(host_action::Prepare{std::move(message)});
}

void HostMachine::start_ranks(Start start) {
  if (attempt_) throw ProtocolError("a start while ranks are running");
  if (!is_surveyed_) throw ProtocolError("a message before the survey");
  if (phase_ != Phase::serving) return;
  attempt_.emplace(actions_, start.first_rank, lease_.length());
  actions_.emplace_back(host_action::StartRanks{std::move(start)});
  if (lease_.is_held()) lend_lease();
}

void HostMachine::renew_lease(const Heartbeat& echo) {
  const bool was_held = lease_.is_held();
  if (!lease_.renew(echo)) return;
  lend_lease();
  if (!was_held) order_keeper(Pause{false});
}

void HostMachine::pause(const Pause& order) {
  if (!order.paused) {
    lease_.ask_to_resume(now_);
    return;
  }
  const bool may_ranks_run = attempt_ && lease_.is_held();
  lease_.pause();
  if (may_ranks_run) {
    order_keeper(order);
  } else {
    send(order);
  }
}

/// The keeper's lease is longer by the grace, so that it ends only if the agent has failed.
void HostMachine::lend_lease() {
  order_keeper(KeeperLease{elapsed(Instant(), lease_.end() + orphan_grace_)});
}

void HostMachine::order_keeper(const KeeperOrder& order) {
  if (attempt_) attempt_->order(order, now_);
}

void HostMachine::handle(host_event::LauncherGone /*gone*/) { drop_launcher(); }

void HostMachine::handle(host_event::Capped capped) {
  lease_.cap(capped.limit);
  check_deadlines();
  if (lease_.is_held()) lend_lease();
}

void HostMachine::handle(host_event::Signalled signalled) {
  send(Leaving{"trun's agent was sent " + signal_name(signalled.signal)});
  if (!lease_.is_given_up()) abandon_ranks();
}

void HostMachine::drop_launcher() {
  if (lease_.is_given_up()) return;
  abandon_ranks();
  lease_.give_up();
  actions_.emplace_back(host_action::DropLauncher{});
}

void HostMachine::abandon_ranks() {
  // Paused ranks may have been replaced, so they must not run again. Others lose as much of their
  // grace as the agent has overslept its lease.
  Duration grace = 0ms;
  if (lease_.is_held()) {
    grace = std::clamp(elapsed(now_, lease_.end() + orphan_grace_), 0ms, orphan_grace_);
  }
  order_keeper(Stop{grace});
  leave_when_idle();
}

void HostMachine::handle(host_event::StartFailed failed) {
  attempt_.reset();
  send(Started{.problem = std::move(failed.problem)});
  send(Finished{});
}

void HostMachine::handle(const host_event::Reported& reported) {
  if (attempt_) attempt_->receive(reported.report);
}

void HostMachine::handle(host_event::KeeperExited exited) {
  if (attempt_) attempt_->on_keeper_exit(exited.wait_status);
}

void HostMachine::handle(host_event::GpusChecked checked) {
  if (attempt_) attempt_->on_gpus_checked(std::move(checked.found));
}

void HostMachine::handle(const host_event::Cleared& cleared) {
  if (attempt_) attempt_->on_cleared(cleared.survivors);
}

}  // namespace trun
