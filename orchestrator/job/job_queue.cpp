// The part of Job that waits for free GPUs.
#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/job/job.hpp"

namespace trun {
namespace {

// A waiting job dials its missing hosts again, and looks at the health of all GPUs, this often.
constexpr Duration queue_redial_interval = 5s;
constexpr Duration queue_survey_interval = 120s;

}  // namespace

void Job::enter_queue(Blockage blockage) {
  const bool is_new = !status_.queue;
  const Instant now = context_.now;
  history_.is_queued = true;
  status_.state = State::queued;
  queue_.emplace(context_, std::move(blockage));
  phase_ = Queued{now + queue_survey_interval, now + queue_redial_interval};
  if (is_new) context_.say(Tone::note, progress());
}

void Job::advance_queue() {
  auto& queued = std::get<Queued>(phase_);
  const Instant now = context_.now;
  const auto host_count = static_cast<std::uint32_t>(spec_.host_list.hosts.size());
  if (now >= queued.redial_at) {
    queued.redial_at = now + queue_redial_interval;
    for (HostIndex host{}; host < host_count; ++host) connections_.dial(host);
  }
  if (!queue_.value().has_room() && now < queued.survey_at) return;
  // The job's turn must not pass while it waits for a host that is down.
  history_.unable = barred_;
  for (HostIndex host{}; host < host_count; ++host) {
    if (!connections_.is_open(host))
      history_.unable.emplace(host, Error(ErrorCode::system, "it does not answer"));
  }
  begin_startup();
}

void Job::survey_again() {
  if (auto* queued = std::get_if<Queued>(&phase_)) queued->survey_at = context_.now;
}

void Job::check_wait() {
  if (!status_.queue || aborted_) return;
  if (duration_of_seconds(context_.calendar_time() - status_.queue->since) < spec_.timing.wait)
    return;
  if (!is<Queued>()) return;
  fail_start({FailureKind::timeout, exit_status::timeout,
              formatted("gave up after {} in the queue (--wait): {}",
                        format_duration(spec_.timing.wait), status_.queue->reason)});
}

void Job::leave_queue() {
  std::vector<HostIndex> spares = connections_.open_hosts();
  if (history_.is_queued) context_.send(spares, Announce{});
  for (const Node& node : startup_->plan().nodes) std::erase(spares, node.host);
  if (history_.round > 1 || spec_.takeover) context_.send(std::move(spares), HoldClaims{});
  history_.is_queued = false;
  history_.conflicts = 0;
  queue_.reset();
  if (!status_.queue) return;
  const Duration waited = duration_of_seconds(context_.calendar_time() - status_.queue->since);
  began_ = std::min(began_ + waited, context_.now);
  status_.queue.reset();
  status_.state = status_.ranks.empty() ? State::starting : State::restarting;
  ++context_.revision;
}

}  // namespace trun
