#include "orchestrator/agent/keeper/keeper_machine.hpp"

#include <csignal>
#include <utility>

namespace trun {
namespace {

// After the ranks have ended by themselves, a `tee` or the like gets this long for its last bytes.
constexpr Duration time_to_settle = 200ms;
// Strays get this long between SIGTERM and SIGKILL.
constexpr Duration stray_grace = 300ms;
// Only children wake the keeper, so it looks for other descendants this often while it stops.
constexpr Duration look_interval = 20ms;

}  // namespace

KeeperMachine::KeeperMachine(const KeeperTask& task) : task_(task) {
  for (Rank rank = task.first_rank; to_start_.size() < task.ranks.size(); ++rank) {
    to_start_.push_back({.rank = rank, .generation = 0});
  }
}

std::vector<KeeperAction> KeeperMachine::step(const KeeperEvent& event, Instant now) {
  now_ = now;
  std::visit([this](const auto& each) { handle(each); }, event);
  return std::exchange(actions_, {});
}

Instant KeeperMachine::next_tick() const {
  if (deadline_.is_paused() || phase_ >= Phase::killing) return Instant::max();
  if (may_start_a_rank()) return now_;
  const Instant lease_end = lease_end_.value_or(Instant::max());
  if (!deadline_.is_stopping()) return lease_end;
  return std::min({lease_end, deadline_.kill_at(), now_ + look_interval});
}

std::set<ProcessId> KeeperMachine::awaited_groups() const {
  // A wrapper script may die at once, while the program under it still saves its work.
  if (phase_ == Phase::terminating && running_.empty()) return groups_;
  return {};
}

void KeeperMachine::check_invariants() const {
  TRUN_ASSERT(running_.size() <= task_.ranks.size());
  TRUN_ASSERT(lease_end_ || running_.empty());
  TRUN_ASSERT(phase_ <= Phase::running || deadline_.is_stopping());
  TRUN_ASSERT(phase_ == Phase::starting || (early_exits_.empty() && early_signals_.empty()));
  TRUN_ASSERT(phase_ != Phase::settling || running_.empty());
  TRUN_ASSERT(phase_ > Phase::settling || signal_sent_ == 0);
}

bool KeeperMachine::may_start_a_rank() const {
  return !to_start_.empty() && lease_end_ && !deadline_.is_stopping();
}

void KeeperMachine::handle(const keeper_event::Tick& tick) {
  if (deadline_.is_paused() || phase_ >= Phase::killing) return;
  if (has_lease_expired()) {
    // A live agent would have ordered a stop by now.
    if (!deadline_.is_stopping()) actions_.emplace_back(keeper_action::KillAgent{});
    deadline_.stop_within(0ms, now_);
  }
  if (may_start_a_rank()) {
    actions_.emplace_back(to_start_.front());
    to_start_.pop_front();
  }
  if (!deadline_.is_stopping()) return;

  if (phase_ == Phase::starting) report_start();
  if (now_ >= deadline_.kill_at() || !tick.has_children) {
    kill_everything();
  } else if (phase_ == Phase::running) {
    begin_stop();
  } else {
    continue_stop(tick);
  }
}

void KeeperMachine::begin_stop() {
  if (running_.empty()) {
    phase_ = Phase::settling;
    phase_end_ = now_ + time_to_settle;
  } else {
    phase_ = Phase::terminating;
    signal_sent_ = SIGTERM;
    actions_.emplace_back(keeper_action::TerminateGroups{groups_});
  }
}

void KeeperMachine::continue_stop(const keeper_event::Tick& tick) {
  const bool is_phase_over = phase_ == Phase::terminating
                                 ? running_.empty() && !tick.has_awaited_process
                                 : now_ >= phase_end_;
  if (!is_phase_over) return;
  if (phase_ == Phase::ending_strays) {
    kill_everything();
    return;
  }
  phase_ = Phase::ending_strays;
  phase_end_ = now_ + stray_grace;
  actions_.emplace_back(keeper_action::SignalDescendants{SIGTERM});
}

void KeeperMachine::kill_everything() {
  phase_ = Phase::killing;
  signal_sent_ = SIGKILL;
  actions_.emplace_back(keeper_action::KillDescendants{});
}

void KeeperMachine::handle(const keeper_event::Ordered& ordered) {
  std::visit([this](const auto& order) { obey(order); }, ordered.order);
}

void KeeperMachine::handle(keeper_event::AgentGone /*gone*/) { deadline_.stop_within(0ms, now_); }

void KeeperMachine::handle(const keeper_event::RankStarted& started) {
  running_[started.pid] = started.rank;
  groups_.insert(started.pid);
  if (phase_ != Phase::starting) {
    tell(Respawned{started.rank, started.pid});
    return;
  }
  started_.pids.push_back(started.pid);
  if (to_start_.empty()) report_start();
}

void KeeperMachine::handle(const keeper_event::RankNotStarted& failed) {
  if (phase_ == Phase::starting) {
    started_.problem = failed.problem;
    report_start();
    return;
  }
  tell(Respawned{failed.rank});
  tell(RankExited{.rank = failed.rank,
                  .wait_status = failed.problem.exit_status() << 8,
                  .stderr_tail = failed.problem.text()});
}

void KeeperMachine::report_start() {
  phase_ = Phase::running;
  to_start_.clear();
  tell(started_);
  for (RankExited& exited : std::exchange(early_exits_, {})) tell(std::move(exited));
  for (const SendSignal& send : std::exchange(early_signals_, {})) obey(send);
}

void KeeperMachine::handle(const keeper_event::Reaped& reaped) {
  const auto process = running_.extract(reaped.pid);
  if (!process) return;
  const RankExited exited{.rank = process.mapped(),
                          .wait_status = reaped.wait_status,
                          .signal_sent = signal_sent_,
                          .peak_bytes = reaped.peak_bytes};
  if (phase_ == Phase::starting) {
    early_exits_.push_back(exited);
  } else {
    tell(exited);
  }
  // What the rank leaves behind would hold the GPU that its successor needs.
  if (task_.role_of(exited.rank).respawns && !deadline_.is_stopping()) {
    groups_.erase(reaped.pid);
    actions_.emplace_back(keeper_action::KillGroup{reaped.pid});
  }
}

void KeeperMachine::handle(const keeper_event::Cleared& cleared) {
  phase_ = Phase::done;
  tell(Finished{cleared.survivors});
}

void KeeperMachine::obey(const KeeperLease& lease) {
  lease_end_ = Instant(lease.end);
  tell(KeeperAlive{});
}

void KeeperMachine::obey(const Stop& stop) { deadline_.stop_within(stop.grace, now_); }

void KeeperMachine::obey(const SendSignal& send) {
  if (phase_ == Phase::starting) {
    early_signals_.push_back(send);
    return;
  }
  for (const auto& [pid, rank] : running_) {
    actions_.emplace_back(keeper_action::SignalRank{pid, send.signal});
  }
}

void KeeperMachine::obey(const Pause& pause) {
  if (pause.paused) {
    deadline_.pause(now_);
    actions_.emplace_back(keeper_action::SignalDescendants{SIGSTOP});
    tell(pause);
    return;
  }
  deadline_.resume(now_);
  // Without a lease the ranks may have been replaced, and the next Tick kills them.
  if (!has_lease_expired()) actions_.emplace_back(keeper_action::SignalDescendants{SIGCONT});
}

void KeeperMachine::obey(const Respawn& respawn) {
  to_start_.push_back({.rank = respawn.rank, .generation = respawn.generation});
}

void KeeperMachine::obey(const KillRank& kill) {
  for (const auto& [pid, rank] : running_) {
    if (rank == kill.rank) actions_.emplace_back(keeper_action::KillGroup{pid});
  }
}

}  // namespace trun
