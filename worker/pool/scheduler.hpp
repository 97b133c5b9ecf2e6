// The decisions of a pool's driver.
#pragma once

#include <set>

#include "worker/pool/backlog.hpp"
#include "worker/pool/call_accounts.hpp"
#include "worker/pool/settings.hpp"

namespace trun::pool {

struct Send {
  WorkerIndex worker = 0;
  ToWorker message;
  SharedBytes body{};
};
struct HangUp {
  WorkerIndex worker = 0;
};
using Action = std::variant<Send, HangUp, PoolOrder>;

/// Decides which task runs where, and what a worker's end means. It does no I/O: events go in, and
/// `advance` gives out the actions that follow from all of them.
///
/// A task is in one place at a time: the backlog, one worker's `sent`, or its call's outcomes. A
/// worker is heard no more once its tasks are taken back, so no result can come twice.
class Scheduler {
 public:
  /// `hosts` has the name of each worker's host.
  Scheduler(const std::vector<std::string>& hosts, const PoolSettings& settings);

  // ---- From the user's program. ----

  [[nodiscard]] CallId begin(CallOptions options);
  /// Throws UsageError for an unknown host, or for one key too many.
  void submit(CallId call, SharedBytes payload, std::optional<std::string> key,
              std::optional<std::string_view> host);
  void end_input(CallId call) { accounts_.end_input(call); }
  [[nodiscard]] Step step(CallId call, bool has_input) const {
    return accounts_.step(call, capacity_, has_input);
  }
  [[nodiscard]] TaskOutcome take(CallId call) { return accounts_.take(call); }
  /// Drops what has not begun, and the results of what has.
  void close(CallId call);

  // ---- From workers and the launcher. ----

  enum class Admission : std::uint8_t { admitted, later, refused };
  [[nodiscard]] Admission admit(WorkerIndex index, std::uint32_t generation, Instant now);
  void receive(WorkerIndex index, const FromWorker& message, std::string body, Instant now);
  void disconnected(WorkerIndex index, Instant now);
  void hear(const PoolWorker& news, Instant now);

  /// `is_awaited` means that the program waits for a result. Work then goes on even if other
  /// results are not taken.
  [[nodiscard]] std::vector<Action> advance(Instant now, bool is_awaited);
  /// Returns when `advance` is next due without any event.
  [[nodiscard]] Instant deadline() const { return deadline_; }

  /// Tells whether a new task could start at once, and so is worth an early `advance`.
  [[nodiscard]] bool has_idle_worker() const { return has_idle_worker_; }
  [[nodiscard]] bool is_full() const { return accounts_.is_full(); }
  /// Returns why no task can run any more. The text is empty while one can.
  [[nodiscard]] const std::string& fatal_error() const { return fatal_error_; }
  [[nodiscard]] PoolCounts counts() const;
  /// Returns the workers that were started before `then`, and have not connected.
  [[nodiscard]] std::vector<WorkerIndex> absent_since(Instant then) const;

 private:
  enum class Phase : std::uint8_t { starting, serving, ending, gone };
  struct Worker {
    HostId host{};
    std::uint32_t generation = 0;
    Phase phase = Phase::starting;
    bool heard_of = false;  ///< It has called or ended, in any generation.
    /// The first task is running, or was. While the worker is ending, only that one is left, to be
    /// retried or failed.
    std::deque<Task> sent{};
    std::size_t window = 1;    ///< The worker may hold this many tasks.
    std::set<CallId> calls{};  ///< The worker has the shared values of these calls.
    Instant since{};           ///< The running task, or a new generation, started then.
    std::chrono::duration<double> ran_for{};
    bool timed_out = false;
    bool has_worked = false;  ///< This generation has finished a task.
    /// While the worker is ending, the wait for the launcher's news stops at this time.
    Instant due = Instant::max();
  };

  void finish(Worker& worker, const Done& done, std::string body, Instant now);
  void take_back(Worker& worker, const GivenBack& given);
  void stop_serving(WorkerIndex index, Instant now, Duration patience);
  void retry_or_fail(Worker& worker, const std::string& reason, bool is_to_blame);
  [[nodiscard]] bool has_retry_left(const Task& task) const;
  void enqueue(Task task);
  void check_deadlines(WorkerIndex index, Instant now);
  void order(PoolOrder::Kind kind, WorkerIndex index);

  [[nodiscard]] bool waits_for_absent(Instant now, Duration patience);
  [[nodiscard]] std::optional<WorkerIndex> worker_for_key(std::optional<HostId> host,
                                                          Instant now) const;
  void dispatch(Instant now);
  [[nodiscard]] bool send_one(WorkerIndex index, Instant now);

  PoolSettings settings_;
  std::vector<std::string> host_names_;
  /// Each entry says why that host's latest lost worker went.
  std::vector<std::string> host_losses_;
  std::vector<Worker> workers_;
  Backlog backlog_;
  CallAccounts accounts_;
  std::vector<Action> actions_;
  /// These tasks left the backlog when a worker went, and return at the next `advance`.
  std::vector<Task> displaced_;
  std::optional<Instant> first_admission_;
  Instant deadline_ = Instant::max();
  std::size_t capacity_ = 0;
  bool has_idle_worker_ = false;
  std::string fatal_error_;
};

}  // namespace trun::pool
