// The parts of Job that only a submitted job has: handing it over, and taking it over.
#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "orchestrator/job/job.hpp"

namespace trun {

void Job::hand_over() {
  action::HandOver order{startup_->ready_hosts()};
  HandingOver handing;
  for (const auto& ready : order.hosts) handing.awaited.insert(ready.host);
  phase_ = std::move(handing);
  context_.actions.emplace_back(std::move(order));
}

// The other voters have started by now, and go on without one that has not.
void Job::note_voter(HostIndex host, const std::optional<Error>& problem) {
  auto* handing = std::get_if<HandingOver>(&phase_);
  if (handing == nullptr || handing->awaited.erase(host) == 0) return;
  if (problem) {
    context_.say(Tone::warning, formatted("{} could not take the job: {}", context_.name_of(host),
                                          printable(problem->text(), 1000)));
  }
  if (handing->awaited.empty()) end(std::nullopt);
}

void Job::take_over(const Takeover& takeover) {
  status_ = takeover.status;
  status_.waiting.reset();
  history_.attempt = status_.attempt;
  history_.usual = takeover.usual;
  history_.ticket = status_.ticket;
  history_.is_queued = status_.queue.has_value();
  began_ -= takeover.elapsed;
  for (RankStatus& rank : status_.ranks) {
    if (!has_ended(rank.state)) rank.state = State::lost;
  }
  if (takeover.is_stopped) {
    return end(Failure{FailureKind::interrupted, exit_status::signal_base + SIGTERM,
                       "stopped by trun stop"});
  }
  // After a success, only the last checkpoint can still be missing.
  const bool has_result = status_.state == State::stopping && (status_.failure || !checkpoints_);
  if (has_result || has_ended(status_.state)) return end(status_.failure);
  if (status_.ranks.empty()) {
    if (history_.is_queued) begin_startup();
    return;
  }

  // The fault lies with the head that started the ranks, whoever has been elected in between.
  const std::string lost_head =
      status_.log_hosts.empty() ? spec_.head : status_.log_hosts.rbegin()->second;
  const std::string news =
      lost_head == spec_.head
          ? formatted("the head on {} was lost, and has been elected again", spec_.head)
          : formatted("host {} lost, which was the head; {} has taken over", lost_head, spec_.head);
  const Failure failure =
      status_.failure.value_or(Failure{FailureKind::host, exit_status::host, news, {}, lost_head});
  status_.verdict = failure;
  if (!may_restart()) return end(failure);
  status_.state = State::restarting;
  if (checkpoints_) checkpoints_->take_over();
  announce_restart(failure, context_.now, "");
}

void Job::handle(event::HostsAdded /*added*/) {
  connections_.make_room_for_new_hosts();
  if (auto* queued = std::get_if<Queued>(&phase_)) queued->redial_at = context_.now;
}

void Job::handle(event::SilentHosts silent) { silent_ = std::move(silent.hosts); }

void Job::begin_startup() {
  skipped_.clear();
  for (const HostIndex host : silent_) {
    if ((history_.attempt == 0 && !history_.is_queued) || !may_skip_silent_ ||
        connections_.is_open(host))
      continue;
    if (history_.unable.emplace(host, Error(ErrorCode::system, "it does not answer")).second) {
      skipped_.insert(host);
    }
  }
  startup_ = std::make_unique<Startup>(spec_, history_, context_.now);
  phase_ = Starting{};
}

bool Job::try_silent_hosts() {
  for (const HostIndex host : skipped_) {
    history_.unable.erase(host);
    history_.absent.erase(host);
  }
  may_skip_silent_ = false;
  return !skipped_.empty();
}

}  // namespace trun
