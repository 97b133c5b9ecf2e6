#include "worker/pool/call_accounts.hpp"

#include <algorithm>

namespace trun::pool {
namespace {

// Reading ahead finds work for a worker whose keys come late in the input.
constexpr std::size_t lazy_tasks_per_worker = 16;
constexpr std::size_t eager_tasks_max = 65536;
// Past these, a call holds one waiting payload, and workers get no new tasks.
constexpr std::size_t payload_bytes_held_max = std::size_t{64} << 20;
constexpr std::size_t result_bytes_held_max = std::size_t{64} << 20;

}  // namespace

CallId CallAccounts::begin(CallOptions options) {
  calls_.emplace(++last_call_, Account{.options = std::move(options)});
  return last_call_;
}

void CallAccounts::enter(Task& task) {
  Account& call = calls_.at(task.call);
  if (call.input_ended) throw UsageError("a task was submitted after the end of the input");
  task.id = ++last_task_;
  task.index = call.submitted++;
  ++call.unsettled;
  call.payload_bytes += task.payload->size();
  call.took_last = false;
}

void CallAccounts::end_input(CallId id) {
  Account& call = calls_.at(id);
  call.input_ended = true;
  call.options.total = call.submitted;
}

void CallAccounts::settle(const Task& task, TaskOutcome outcome) {
  const auto found = calls_.find(task.call);
  if (found == calls_.end()) return;
  Account& call = found->second;
  --call.unsettled;
  call.payload_bytes -= task.payload->size();
  ++(outcome.ending == Ending::returned ? succeeded_ : failed_);
  result_bytes_ += outcome.body.size();
  outcome.index = task.index;
  call.outcomes.push_back(std::move(outcome));
}

void CallAccounts::close(CallId id) {
  for (const TaskOutcome& outcome : calls_.at(id).outcomes) result_bytes_ -= outcome.body.size();
  calls_.erase(id);
}

bool CallAccounts::has_room(const Account& call, std::size_t capacity) const {
  const std::size_t held = call.unsettled + call.outcomes.size();
  const std::size_t lazy_max = lazy_tasks_per_worker * workers_ + 2 * capacity;
  if (held >= std::max(lazy_max, call.options.eager ? eager_tasks_max : 0)) return false;
  return call.payload_bytes < payload_bytes_held_max || call.unsettled <= workers_;
}

Step CallAccounts::step(CallId id, std::size_t capacity, bool has_input) const {
  const Account& call = calls_.at(id);
  const bool may_submit = has_input && !call.input_ended && has_room(call, capacity);
  // Taking turns keeps a slow input from holding results back, and a slow reader the workers.
  if (may_submit && (call.outcomes.empty() || call.took_last)) return Step::submit;
  if (!call.outcomes.empty()) return Step::take;
  return call.input_ended && call.unsettled == 0 ? Step::finish : Step::wait;
}

TaskOutcome CallAccounts::take(CallId id) {
  Account& call = calls_.at(id);
  TaskOutcome outcome = std::move(call.outcomes.front());
  call.outcomes.pop_front();
  call.took_last = true;
  result_bytes_ -= outcome.body.size();
  return outcome;
}

bool CallAccounts::is_full() const { return result_bytes_ > result_bytes_held_max; }

PoolCounts CallAccounts::counts() const {
  PoolCounts counts{.succeeded = succeeded_, .failed = failed_};
  std::uint64_t total = succeeded_ + failed_;
  for (const auto& [id, call] : calls_) {
    if (!call.options.total) return counts;
    total += std::max(*call.options.total, call.submitted) - call.submitted + call.unsettled;
  }
  counts.total = total;
  return counts;
}

}  // namespace trun::pool
