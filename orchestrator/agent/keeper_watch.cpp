#include "orchestrator/agent/keeper_watch.hpp"

#include <csignal>

#include "base/text.hpp"
#include "base/wait_status.hpp"

namespace trun {
namespace {

// The keeper gets this long past the end of a grace. It must stay below the margin that the
// launcher allows a lost host before the next attempt starts.
constexpr Duration overrun_max = 250ms;

}  // namespace

void KeeperWatch::order(const KeeperOrder& order, Instant now) {
  if (const auto* stop = std::get_if<Stop>(&order)) {
    deadline_.stop_within(stop->grace, now);
    if (stop->checks_gpus && gpu_check_ == GpuCheck::not_asked) {
      gpu_check_ = GpuCheck::running;
      actions_.emplace_back(host_action::CheckGpus{});
    }
  }
  if (const auto* pause = std::get_if<Pause>(&order)) {
    if (pause->paused) {
      ++pauses_unconfirmed_;
      deadline_.pause(now);
    } else {
      deadline_.resume(now);
    }
  }
  if (const auto* lease = std::get_if<KeeperLease>(&order)) {
    lease_end_ = Instant(lease->end);
    if (!unanswered_since_) unanswered_since_ = now;
  }
  if (phase_ == Phase::watching) actions_.emplace_back(host_action::OrderKeeper{order});
}

void KeeperWatch::receive(const KeeperReport& report) {
  unanswered_since_.reset();
  std::visit(Overloaded{
                 [](KeeperAlive) {},
                 [&](const Started& started) {
                   for (std::uint32_t index = 0; index < started.pids.size(); ++index) {
                     running_.insert(Rank{first_rank_ + index});
                   }
                   send(started);
                 },
                 [&](const Respawned& respawned) {
                   running_.insert(respawned.rank);
                   send(respawned);
                 },
                 [&](const RankExited& exited) {
                   running_.erase(exited.rank);
                   actions_.emplace_back(host_action::ReportExit{exited});
                 },
                 [&](const Pause& echo) {
                   --pauses_unconfirmed_;
                   send(echo);
                 },
                 [&](const Finished& finished) { finished_ = finished; },
             },
             report);
}

void KeeperWatch::on_keeper_exit(int wait_status) {
  if (phase_ != Phase::watching) return;
  if (wait_status == 0) {
    finish();
  } else {
    leave(describe_exit(wait_status));
  }
}

void KeeperWatch::on_cleared(const std::vector<std::int32_t>& survivors) {
  finished_.survivors = survivors;
  // Without a stop, the launcher has been told that the host is leaving, and its ranks are lost.
  if (deadline_.is_stopping() && survivors.empty()) {
    for (const Rank rank : running_) {
      const RankExited killed{.rank = rank, .wait_status = SIGKILL, .signal_sent = SIGKILL};
      actions_.emplace_back(host_action::ReportExit{killed});
    }
  }
  finish();
}

Instant KeeperWatch::next_tick() const {
  if (phase_ != Phase::watching) return Instant::max();
  // Ranks that a frozen keeper has failed to pause must not outlive the lease.
  if (deadline_.is_paused()) return pauses_unconfirmed_ > 0 ? lease_end_ : Instant::max();
  if (deadline_.is_stopping()) return deadline_.kill_at() + overrun_max;
  return unanswered_since_ ? *unanswered_since_ + patience_ : Instant::max();
}

void KeeperWatch::tick(Instant now) {
  if (now < next_tick()) return;
  if (deadline_.is_stopping()) {
    take_over();
  } else {
    leave(formatted("did not answer for {} (--host-timeout)", format_duration(patience_)));
  }
}

void KeeperWatch::leave(const std::string& what_the_keeper_did) {
  send(Leaving{"the keeper of its ranks " + what_the_keeper_did});
  take_over();
}

void KeeperWatch::take_over() {
  phase_ = Phase::clearing;
  actions_.emplace_back(host_action::KillDescendants{});
}

void KeeperWatch::on_gpus_checked(GpuTroubles found) {
  gpu_check_ = GpuCheck::done;
  if (!found.troubles.empty()) send(std::move(found));
  if (phase_ == Phase::awaiting_gpus) finish();
}

void KeeperWatch::finish() {
  if (gpu_check_ == GpuCheck::running) {
    phase_ = Phase::awaiting_gpus;
    return;
  }
  phase_ = Phase::over;
  actions_.emplace_back(host_action::CloseAttempt{});
  if (pauses_unconfirmed_ > 0) send(Pause{true});
  send(finished_);
}

void KeeperWatch::check_invariants() const {
  TRUN_ASSERT(running_.empty() || *running_.begin() >= first_rank_);
  const bool has_deadline = next_tick() != Instant::max();
  const bool is_overseeing_a_stop = phase_ == Phase::watching && deadline_.is_stopping();
  TRUN_ASSERT(!is_overseeing_a_stop || deadline_.is_paused() || has_deadline);
}

}  // namespace trun
