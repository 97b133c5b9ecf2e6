#include "worker/pool/scheduler.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/text.hpp"

namespace trun::pool {
namespace {

// A worker is sent about this much work ahead, so that short tasks do not wait for the network.
constexpr std::uint64_t work_ahead_microseconds = 8000;
constexpr std::size_t window_max = 256;
constexpr std::size_t payload_ahead_bytes_max = std::size_t{64} << 10;

// These count from the first worker's connection. Keys wait longer, because a late worker would
// never get any.
constexpr Duration start_patience = 1s;
constexpr Duration start_patience_for_keys = 5s;
// A worker whose task is younger than this may be about to have room for its share of new keys.
constexpr Duration short_task = 20ms;

// A process gets this long to end by itself, after its connection broke and after it said that it
// would end.
constexpr Duration death_patience = 2s;
constexpr Duration leave_patience = 10s;

std::vector<std::string> distinct(const std::vector<std::string>& names) {
  const std::set<std::string> sorted(names.begin(), names.end());
  return {sorted.begin(), sorted.end()};
}

std::vector<HostId> places_in(const std::vector<std::string>& sorted,
                              const std::vector<std::string>& names) {
  std::vector<HostId> places;
  places.reserve(names.size());
  for (const std::string& name : names) {
    places.push_back(static_cast<HostId>(std::ranges::lower_bound(sorted, name) - sorted.begin()));
  }
  return places;
}

}  // namespace

Scheduler::Scheduler(const std::vector<std::string>& hosts, const PoolSettings& settings)
    : settings_(settings),
      host_names_(distinct(hosts)),
      host_losses_(host_names_.size()),
      backlog_(places_in(host_names_, hosts)),
      accounts_(hosts.size()) {
  for (const HostId host : places_in(host_names_, hosts)) workers_.push_back({.host = host});
}

CallId Scheduler::begin(CallOptions options) {
  for (Worker& worker : workers_) worker.window = 1;  // Its tasks may be of another length.
  return accounts_.begin(std::move(options));
}

void Scheduler::submit(CallId call, SharedBytes payload, std::optional<std::string> key,
                       std::optional<std::string_view> host) {
  Task task{.call = call, .payload = std::move(payload), .key = std::move(key)};
  if (host) {
    const auto found = std::ranges::lower_bound(host_names_, *host);
    if (found == host_names_.end() || *found != *host) {
      throw UsageError(formatted("a task is pinned to {}, but the pool's workers are on {}",
                                 quote(*host), list_some(host_names_)));
    }
    task.pin = static_cast<HostId>(found - host_names_.begin());
  }
  if (task.key && !backlog_.has_room_for(*task.key)) {
    throw UsageError(formatted(
        "the pool is at its limit of {} keys; give none to tasks that keep no state", keys_max));
  }
  accounts_.enter(task);
  enqueue(std::move(task));
}

void Scheduler::close(CallId call) {
  const bool is_whole = accounts_.step(call, 0, false) == Step::finish;
  accounts_.close(call);
  if (!is_whole) {
    for (Task& task : backlog_.take_all()) enqueue(std::move(task));
  }
  for (WorkerIndex index = 0; index < workers_.size(); ++index) {
    const bool knew_the_call = workers_[index].calls.erase(call) > 0;
    if (knew_the_call) actions_.emplace_back(Send{index, Forget{call}});
  }
}

void Scheduler::enqueue(Task task) {
  if (!accounts_.is_open(task.call) || !backlog_.has_workers()) return;
  if (backlog_.can_run(task)) {
    backlog_.add(std::move(task));
    return;
  }
  accounts_.settle(task, {.ending = Ending::lost,
                          .body = "it is pinned there, and no worker is left on that host: " +
                                  host_losses_[*task.pin],
                          .host = host_names_[*task.pin],
                          .attempts = task.attempts});
}

Scheduler::Admission Scheduler::admit(WorkerIndex index, std::uint32_t generation, Instant now) {
  if (index >= workers_.size() || workers_[index].phase == Phase::gone) return Admission::refused;
  Worker& worker = workers_[index];
  // The worker has connected before the news of how its previous generation ended.
  if (generation > worker.generation) return Admission::later;
  if (generation < worker.generation || worker.phase != Phase::starting) return Admission::refused;
  worker.phase = Phase::serving;
  worker.heard_of = true;
  first_admission_ = first_admission_.value_or(now);
  order(PoolOrder::Kind::ready, index);
  return Admission::admitted;
}

void Scheduler::receive(WorkerIndex index, const FromWorker& message, std::string body,
                        Instant now) {
  Worker& worker = workers_[index];
  if (worker.phase != Phase::serving) return;
  const auto* done = std::get_if<Done>(&message);
  if (done != nullptr && !worker.sent.empty() && worker.sent.front().id == done->task &&
      done->ending < Ending::lost) {
    if (!worker.has_worked) order(PoolOrder::Kind::worked, index);
    worker.has_worked = true;
    finish(worker, *done, std::move(body), now);
  } else if (const auto* given = std::get_if<GivenBack>(&message)) {
    take_back(worker, *given);
  } else if (std::holds_alternative<Retiring>(message)) {
    for (Task& task : std::exchange(worker.sent, {})) enqueue(std::move(task));
    stop_serving(index, now, leave_patience);
  } else {
    stop_serving(index, now, 0ms);
  }
}

void Scheduler::finish(Worker& worker, const Done& done, std::string body, Instant now) {
  Task task = std::move(worker.sent.front());
  worker.sent.pop_front();
  worker.since = now;
  // A dying worker's last results can be lost, and the blame fall on the task before the culprit.
  // A retry makes up for that; without retries, nothing is sent ahead.
  const std::uint64_t fitting = work_ahead_microseconds / std::max(done.microseconds, 1UL);
  worker.window = std::clamp<std::size_t>(fitting, 1, std::min(worker.window + 1, window_max));
  if (settings_.retries == 0) worker.window = 1;

  ++task.attempts;
  if (done.ending == Ending::crashed) ++task.crashes;
  if (done.ending == Ending::crashed && has_retry_left(task)) {
    enqueue(std::move(task));
    return;
  }
  accounts_.settle(task, {.ending = done.ending,
                          .body = std::move(body),
                          .host = host_names_[worker.host],
                          .attempts = task.attempts,
                          .seconds = static_cast<double>(done.microseconds) / 1e6});
}

void Scheduler::take_back(Worker& worker, const GivenBack& given) {
  worker.window = 1;
  for (const TaskId id : given.tasks) {
    const auto found = std::ranges::find(worker.sent, id, &Task::id);
    if (found == worker.sent.end()) continue;
    enqueue(std::move(*found));
    worker.sent.erase(found);
  }
}

void Scheduler::disconnected(WorkerIndex index, Instant now) {
  if (workers_[index].phase == Phase::serving) stop_serving(index, now, death_patience);
}

void Scheduler::stop_serving(WorkerIndex index, Instant now, Duration patience) {
  Worker& worker = workers_[index];
  worker.phase = Phase::ending;
  worker.due = now + patience;
  worker.ran_for = now - worker.since;
  worker.window = 1;
  worker.calls.clear();
  for (; worker.sent.size() > 1; worker.sent.pop_back()) enqueue(std::move(worker.sent.back()));
  actions_.emplace_back(HangUp{index});
}

void Scheduler::hear(const PoolWorker& news, Instant now) {
  if (news.worker >= workers_.size() || workers_[news.worker].phase == Phase::gone) return;
  Worker& worker = workers_[news.worker];
  const bool is_gone = news.state == PoolWorker::State::gone;
  const std::uint32_t next = news.generation + (news.state == PoolWorker::State::ended ? 1 : 0);
  if (!is_gone && next <= worker.generation) return;

  disconnected(news.worker, now);
  retry_or_fail(worker, news.reason.empty() ? "ended" : news.reason, !is_gone);
  worker = {.host = worker.host,
            .generation = next,
            .phase = is_gone ? Phase::gone : Phase::starting,
            .heard_of = true,
            .since = now};
  if (!is_gone) return;
  host_losses_[worker.host] = news.reason;
  backlog_.retire(news.worker);
  std::ranges::move(backlog_.take_all(), std::back_inserter(displaced_));
  if (!backlog_.has_workers()) {
    fatal_error_ = formatted("the pool has no worker left; the last was worker {} on {}: {}",
                             news.worker, host_names_[worker.host], news.reason);
  }
}

void Scheduler::retry_or_fail(Worker& worker, const std::string& reason, bool is_to_blame) {
  if (worker.sent.empty()) return;
  Task task = std::move(worker.sent.front());
  worker.sent.clear();
  ++task.attempts;
  if (is_to_blame) ++task.crashes;
  if (!is_to_blame || has_retry_left(task)) {
    enqueue(std::move(task));
    return;
  }
  const std::string limit = format_duration(settings_.task_timeout);
  accounts_.settle(task, {.ending = Ending::lost,
                          .body = worker.timed_out ? "it timed out: --task-timeout is " + limit
                                                   : "its worker died: " + reason,
                          .host = host_names_[worker.host],
                          .attempts = task.attempts,
                          .seconds = worker.ran_for.count(),
                          .timed_out = worker.timed_out});
}

bool Scheduler::has_retry_left(const Task& task) const { return task.crashes <= settings_.retries; }

void Scheduler::order(PoolOrder::Kind kind, WorkerIndex index) {
  actions_.emplace_back(PoolOrder{kind, index, workers_[index].generation});
}

void Scheduler::check_deadlines(WorkerIndex index, Instant now) {
  Worker& worker = workers_[index];
  if (worker.phase == Phase::serving && !worker.sent.empty() && settings_.task_timeout > 0ms &&
      now >= worker.since + settings_.task_timeout) {
    worker.timed_out = true;
    stop_serving(index, now, leave_patience);
    order(PoolOrder::Kind::replace, index);
  } else if (now >= worker.due) {
    worker.due = Instant::max();
    order(PoolOrder::Kind::replace, index);
    // A process that hangs in a device driver outlives even SIGKILL.
    if (worker.timed_out) retry_or_fail(worker, "", true);
  }
}

std::vector<Action> Scheduler::advance(Instant now, bool is_awaited) {
  deadline_ = Instant::max();
  for (Task& task : std::exchange(displaced_, {})) enqueue(std::move(task));
  for (WorkerIndex index = 0; index < workers_.size(); ++index) check_deadlines(index, now);
  if ((is_awaited || !accounts_.is_full()) && !waits_for_absent(now, start_patience)) dispatch(now);

  capacity_ = 0;
  has_idle_worker_ = false;
  for (const Worker& worker : workers_) {
    deadline_ = std::min(deadline_, worker.due);
    if (worker.phase != Phase::serving) continue;
    capacity_ += worker.window;
    if (worker.sent.empty()) {
      has_idle_worker_ = true;
    } else if (settings_.task_timeout > 0ms) {
      deadline_ = std::min(deadline_, worker.since + settings_.task_timeout);
    }
  }
  if (has_idle_worker_ && backlog_.has_new_keys())
    deadline_ = std::min(deadline_, now + short_task);
  return std::exchange(actions_, {});
}

bool Scheduler::waits_for_absent(Instant now, Duration patience) {
  if (!first_admission_) return true;
  const Instant end = *first_admission_ + patience;
  if (now >= end || std::ranges::all_of(workers_, &Worker::heard_of)) return false;
  deadline_ = std::min(deadline_, end);
  return true;
}

// Long tasks put a key on whichever worker comes free, which evens out the time of a round. Short
// ones would measure only noise that way, so among workers about to be free, counts are evened.
std::optional<WorkerIndex> Scheduler::worker_for_key(std::optional<HostId> host,
                                                     Instant now) const {
  std::optional<std::tuple<std::size_t, bool, WorkerIndex>> best;
  for (WorkerIndex index = 0; index < workers_.size(); ++index) {
    const Worker& worker = workers_[index];
    const std::size_t load = worker.sent.size() + backlog_.queued_on(index);
    const bool is_busy = load > worker.window ||  //
                         (!worker.sent.empty() && now >= worker.since + short_task);
    if (worker.phase != Phase::serving || is_busy || (host && worker.host != host)) continue;
    const std::tuple merit{backlog_.keys_on(index), load == worker.window, index};
    best = std::min(best.value_or(merit), merit);
  }
  if (!best) return std::nullopt;
  const auto [keys, lacks_room, index] = *best;
  return lacks_room ? std::nullopt : std::optional(index);
}

void Scheduler::dispatch(Instant now) {
  if (!waits_for_absent(now, start_patience_for_keys)) {
    backlog_.place_keys([&](std::optional<HostId> host) { return worker_for_key(host, now); });
  }
  // Waiting for half a window to drain makes one write carry many tasks.
  std::vector<WorkerIndex> with_room;
  for (WorkerIndex index = 0; index < workers_.size(); ++index) {
    const Worker& worker = workers_[index];
    if (worker.phase == Phase::serving && worker.sent.size() <= worker.window / 2) {
      with_room.push_back(index);
    }
  }
  // The worker that has been idle longest comes first, so that even a trickle of tasks keeps every
  // worker warm.
  std::ranges::sort(with_room, {}, [this](WorkerIndex index) {
    return std::tuple(workers_[index].sent.size(), workers_[index].since, index);
  });
  while (!with_room.empty()) {
    std::erase_if(with_room, [&](WorkerIndex index) { return !send_one(index, now); });
  }
}

bool Scheduler::send_one(WorkerIndex index, Instant now) {
  Worker& worker = workers_[index];
  const Task* next = backlog_.peek(index);
  if (next == nullptr || worker.sent.size() >= worker.window) return false;
  if (worker.sent.empty()) {
    worker.since = now;
  } else if (next->crashes > 0 || worker.sent.front().crashes > 0 ||
             next->payload->size() > payload_ahead_bytes_max) {
    return false;  // A suspect runs alone, so that a second crash is surely its own.
  }
  const Task& task = worker.sent.emplace_back(backlog_.take(index));
  if (!worker.calls.contains(task.call)) {
    worker.calls.insert(task.call);
    actions_.emplace_back(Send{index, SharedValue{task.call}, accounts_.shared(task.call)});
  }
  actions_.emplace_back(
      Send{index, Assignment{task.id, task.call, task.attempts, task.key}, task.payload});
  return true;
}

PoolCounts Scheduler::counts() const {
  PoolCounts counts = accounts_.counts();
  for (const Worker& worker : workers_) {
    if (!worker.sent.empty() && accounts_.is_open(worker.sent.front().call)) ++counts.running;
  }
  return counts;
}

std::vector<WorkerIndex> Scheduler::absent_since(Instant then) const {
  std::vector<WorkerIndex> indices;
  for (WorkerIndex index = 0; index < workers_.size(); ++index) {
    const Worker& worker = workers_[index];
    if (worker.phase == Phase::starting && worker.since <= then) indices.push_back(index);
  }
  return indices;
}

}  // namespace trun::pool
