#pragma once

#include <set>

#include "worker/pool/backlog.hpp"
#include "worker/pool/ledger.hpp"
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
/// A task is in one place at a time: the backlog, one worker's `sent`, or the ledger's outcomes.
/// A worker is heard no more once its tasks are taken back, so no result can come twice.
class Scheduler {
 public:
  /// `hosts` has the name of each worker's host.
  Scheduler(const std::vector<std::string>& hosts, const Settings& settings);

  // ---- From the user's program. ----

  [[nodiscard]] CallId begin(CallOptions options);
  /// Throws UsageError for an unknown host, or for one key too many.
  void submit(CallId call, SharedBytes payload, std::optional<std::string> key,
              std::optional<std::string_view> host);
  void end_input(CallId call) { ledger_.end_input(call); }
  [[nodiscard]] Step step(CallId call, bool has_input) const {
    return ledger_.step(call, appetite_, has_input);
  }
  [[nodiscard]] Outcome take(CallId call) { return ledger_.take(call); }
  /// Drops what has not begun, and the results of what has.
  void close(CallId call);

  // ---- From workers and the launcher. ----

  enum class Admission : std::uint8_t { admitted, later, refused };
  [[nodiscard]] Admission admit(WorkerIndex index, std::uint32_t generation, Instant now);
  void receive(WorkerIndex index, const FromWorker& message, std::string body, Instant now);
  void disconnected(WorkerIndex index, Instant now);
  void hear(const PoolWorker& news, Instant now);

  /// `is_awaited`: the program waits for a result, so work goes on even if others are not taken.
  [[nodiscard]] std::vector<Action> advance(Instant now, bool is_awaited);
  /// When `advance` is next due without any event.
  [[nodiscard]] Instant deadline() const { return deadline_; }

  /// Whether a new task could start at once, and so is worth an early `advance`.
  [[nodiscard]] bool has_idle_worker() const { return has_idle_worker_; }
  [[nodiscard]] bool is_full() const { return ledger_.is_full(); }
  /// Why nothing can run any more; empty while something can.
  [[nodiscard]] const std::string& breakdown() const { return breakdown_; }
  [[nodiscard]] PoolCounts counts() const;
  /// Those that were started before `then`, and have not called.
  [[nodiscard]] std::vector<WorkerIndex> absent_since(Instant then) const;

 private:
  enum class Phase : std::uint8_t { starting, serving, ending, gone };
  struct Worker {
    HostIndex host = 0;
    std::uint32_t generation = 0;
    Phase phase = Phase::starting;
    bool heard_of = false;  ///< It has called or ended, in any generation.
    /// The first is running, or was. While ending, only that one is left, to be judged.
    std::deque<Task> sent{};
    std::size_t window = 1;    ///< How many may be sent.
    std::set<CallId> calls{};  ///< Those whose shared value it has.
    Instant since{};           ///< The start of the running task, or of a new generation.
    std::chrono::duration<double> ran_for{};
    bool timed_out = false;
    Instant due = Instant::max();  ///< While ending: when to stop waiting for the launcher's news.
  };

  void finish(Worker& worker, const Done& done, std::string body, Instant now);
  void take_back(Worker& worker, const GivenBack& given);
  void stop_serving(WorkerIndex index, Instant now, Duration patience);
  void judge(Worker& worker, const std::string& reason, bool is_to_blame);
  [[nodiscard]] bool earns_retry(Task& task) const;
  void enqueue(Task task);
  void check_deadlines(WorkerIndex index, Instant now);
  void order(PoolOrder::Kind kind, WorkerIndex index);

  [[nodiscard]] bool waits_for_absent(Instant now, Duration patience);
  [[nodiscard]] std::optional<WorkerIndex> worker_for_key(std::optional<HostIndex> host,
                                                          Instant now) const;
  void dispatch(Instant now);
  [[nodiscard]] bool send_one(WorkerIndex index, Instant now);

  Settings settings_;
  std::vector<std::string> host_names_;
  std::vector<std::string> host_losses_;  ///< Why each host's last worker to go went.
  std::vector<Worker> workers_;
  Backlog backlog_;
  Ledger ledger_;
  std::vector<Action> actions_;
  std::vector<Task> displaced_;  ///< Off the backlog since a worker went, until the next advance.
  std::optional<Instant> first_admission_;
  Instant deadline_ = Instant::max();
  std::size_t appetite_ = 0;
  bool has_idle_worker_ = false;
  std::string breakdown_;
};

}  // namespace trun::pool
