#include "worker/pool/driver.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "base/quiet_thread.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"

namespace trun::pool {
namespace {

constexpr std::uint64_t workers_max = 1 << 20;
constexpr Duration counts_interval = 200ms;
constexpr Duration first_reminder = 30s;
constexpr Duration reminder_interval = 300s;
constexpr Duration roster_patience = 120s;
// No turn is this far from the last unless the job was suspended, which no task is to blame for.
constexpr Duration suspension = 1s;

bool in_job() { return own_role() == Role::driver; }

std::size_t worker_count() {
  const std::uint64_t count = in_job() ? number_from_environment("TRUN_WORKERS", 0) : 1;
  if (count == 0 || count > workers_max) throw UsageError("TRUN_WORKERS is not what trun pool set");
  return count;
}

Address own_address() {
  if (!in_job()) return {.endpoint = {.address = loopback_address}, .token = random_hex(16)};
  raise_open_file_limit();
  return Address::from_environment();
}

}  // namespace

Driver::Driver(const PoolSettings& settings)
    : connections_(own_address(), worker_count()),
      hosts_(learn_hosts()),
      wake_event_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      quiet_(settings.quiet),
      reminder_due_(Clock::now() + first_reminder),
      scheduler_(hosts_, settings) {
  if (!wake_event_) throw_errno("cannot make an eventfd");
  connections_.set_hosts(hosts_);
  thread_ = start_quiet_thread([this] { run(); });
}

std::vector<std::string> Driver::learn_hosts() {
  if (!in_job()) return {"localhost"};
  launcher_.emplace(
      RankIdentity{.rendezvous = environment_value("TRUN_RENDEZVOUS"), .token = address().token});
  launcher_->send(PoolOrder{.kind = PoolOrder::Kind::watch});
  std::vector<std::string> hosts(worker_count());
  const Instant deadline = Clock::now() + roster_patience;
  while (std::ranges::any_of(hosts, &std::string::empty)) {
    if (Clock::now() > deadline) {
      throw Error(ErrorCode::system, "trun's launcher did not list the pool's workers");
    }
    for (PoolWorker& news : launcher_->take_news(1s).value_or(PoolNews{}).workers) {
      if (news.worker < hosts.size()) hosts[news.worker] = news.host;
      news_.push_back(std::move(news));
    }
  }
  gather_news();  // What came in the same read would not wake the thread.
  return hosts;
}

void Driver::stop() {
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    stopping_ = true;
    wake();
  }
  thread_.join();
  changed_.notify_all();
}

std::unique_lock<std::mutex> Driver::lock_while_open() {
  std::unique_lock lock(mutex_);
  if (stopping_) throw UsageError("this pool is closed; it lasts only while the driver runs");
  return lock;
}

void Driver::wake() {
  if (!wake_pending_) ::eventfd_write(wake_event_.get(), 1);
  wake_pending_ = true;
}

CallId Driver::begin(CallOptions options) {
  const auto lock = lock_while_open();
  return scheduler_.begin(std::move(options));
}

void Driver::submit(CallId call, SharedBytes payload, std::optional<std::string> key,
                    std::optional<std::string_view> host) {
  const auto lock = lock_while_open();
  scheduler_.submit(call, std::move(payload), std::move(key), host);
  if (scheduler_.has_idle_worker()) wake();
}

void Driver::end_input(CallId call) {
  const auto lock = lock_while_open();
  scheduler_.end_input(call);
}

Step Driver::next(CallId call, Duration patience, bool has_input, TaskOutcome& outcome) {
  auto lock = lock_while_open();
  const bool was_full = scheduler_.is_full();
  Step step = scheduler_.step(call, has_input);
  if (step == Step::wait && failure_.empty()) {
    ++waiters_;
    if (was_full) wake();
    changed_.wait_for(lock, patience, [&] {
      step = scheduler_.step(call, has_input);
      return step != Step::wait || stopping_ || !failure_.empty();
    });
    --waiters_;
  }
  if (!failure_.empty()) {
    step = scheduler_.step(call, false);
    if (step == Step::wait) throw Error(ErrorCode::job_gone, failure_);
  }
  if (step == Step::take) outcome = scheduler_.take(call);
  if (was_full && !scheduler_.is_full()) wake();
  return step;
}

void Driver::close(CallId call) {
  const std::scoped_lock lock(mutex_);
  scheduler_.close(call);
  wake();
}

void Driver::run() {
  try {
    for (std::optional<Duration> patience = 0ms; patience;) patience = turn(*patience);
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    failure_ = error.what();
  }
  connections_.close();
  changed_.notify_all();
}

std::optional<Duration> Driver::turn(Duration patience) {
  std::array<pollfd, 2> others{
      {{wake_event_.get(), POLLIN, 0}, {launcher_ ? launcher_->descriptor() : -1, POLLIN, 0}}};
  connections_.wait(others, patience);
  eventfd_t wakeups = 0;
  if (others[0].revents != 0) ::eventfd_read(wake_event_.get(), &wakeups);
  if (others[1].revents != 0) gather_news();
  const Instant now = read_clock();

  std::unique_lock lock(mutex_);
  wake_pending_ = false;
  if (connections_.deliver(scheduler_, now) && !launcher_) {
    news_.push_back({.state = PoolWorker::State::gone, .reason = "its thread ended"});
  }
  const bool had_news = !news_.empty();
  for (const PoolWorker& news : std::exchange(news_, {})) scheduler_.hear(news, now);
  connections_.admit_callers(scheduler_, now);
  const std::vector<Action> actions = scheduler_.advance(now, waiters_ > 0);
  failure_ = scheduler_.fatal_error();
  const Instant deadline = std::min(scheduler_.deadline(), now + counts_interval);
  const bool is_last = stopping_;
  lock.unlock();

  perform(actions);
  changed_.notify_all();
  report(now, is_last);
  if (is_last) return std::nullopt;
  // A caller may have waited for the connection that the news has just ended.
  return had_news ? 0ms : std::max(std::chrono::ceil<Duration>(deadline - now), 0ms);
}

void Driver::gather_news() {
  while (auto news = launcher_->take_news(0ms)) {
    for (PoolWorker& worker : news->workers) {
      connections_.read_from(worker.worker);
      news_.push_back(std::move(worker));
    }
  }
}

Instant Driver::read_clock() {
  const Instant now = Clock::now();
  if (now - last_turn_ > suspension) suspended_ += now - last_turn_ - counts_interval;
  last_turn_ = now;
  return now - suspended_;
}

void Driver::perform(const std::vector<Action>& actions) {
  for (const Action& action : actions) {
    if (const auto* send = std::get_if<Send>(&action)) {
      connections_.send(*send);
    } else if (const auto* hang_up = std::get_if<HangUp>(&action)) {
      connections_.hang_up(hang_up->worker);
    } else if (launcher_) {
      launcher_->send(std::get<PoolOrder>(action));
    }
  }
  connections_.flush();
}

void Driver::report(Instant now, bool is_last) {
  if (!launcher_ || (now < counts_due_ && !is_last)) return;
  counts_due_ = now + counts_interval;
  std::unique_lock lock(mutex_);
  const PoolCounts counts = scheduler_.counts();
  const std::vector<WorkerIndex> absent = scheduler_.absent_since(now - first_reminder);
  lock.unlock();

  if (counts.fields() != std::as_const(counts_sent_).fields()) launcher_->send(counts);
  counts_sent_ = counts;
  if (quiet_ || absent.empty() || now < reminder_due_) return;
  reminder_due_ = now + reminder_interval;
  say(formatted("still waiting for {} {}, the first on {}, to call run_pool and reach {}",
                absent.size() == 1 ? "worker" : "workers", format_ranges(absent),
                hosts_[absent.front()], address().endpoint.text()));
}

std::string describe_failure(const TaskOutcome& outcome) {
  const std::string tries =
      outcome.attempts > 1 ? " after " + count_of(outcome.attempts, "attempt") : "";
  const std::string_view reason = trim(outcome.body);
  const bool is_traceback = outcome.ending != Ending::lost && contains(reason, "\n");
  return formatted("task {} failed on {}{}:{}{}", outcome.index, outcome.host, tries,
                   is_traceback ? "\n" : " ", reason);
}

}  // namespace trun::pool
