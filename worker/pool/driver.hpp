// The driver of a pool, which performs what the Scheduler decides.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "worker/core/rendezvous_client.hpp"
#include "worker/pool/worker_connections.hpp"

namespace trun::pool {

/// The driver's side of a pool. A thread of its own performs what the scheduler decides, so workers
/// are fed, timed and replaced while the program is busy. Any thread may call it.
class Driver {
 public:
  /// In a pool's job it takes the place that the environment gives it. Outside one it awaits a
  /// single worker on loopback, which the caller is to run.
  explicit Driver(const PoolSettings& settings);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() { stop(); }
  /// Later calls throw UsageError.
  void stop();

  [[nodiscard]] const Address& address() const { return connections_.address(); }
  /// Returns the host of each worker.
  [[nodiscard]] const std::vector<std::string>& hosts() const { return hosts_; }

  [[nodiscard]] CallId begin(CallOptions options);
  void submit(CallId call, SharedBytes payload, std::optional<std::string> key = {},
              std::optional<std::string_view> host = {});
  void end_input(CallId call);
  /// Gives Step::wait after `patience`, and fills `outcome` for Step::take. If no task can run any
  /// more, it throws an Error of code `job_gone` once the earlier outcomes have been taken.
  [[nodiscard]] Step next(CallId call, Duration patience, bool has_input, TaskOutcome& outcome);
  void close(CallId call);

 private:
  [[nodiscard]] std::vector<std::string> learn_hosts();
  [[nodiscard]] std::unique_lock<std::mutex> lock_while_open();
  void wake();

  void run();
  /// Returns the time until the next turn, or nothing after the last.
  [[nodiscard]] std::optional<Duration> turn(Duration patience);
  void gather_news();
  [[nodiscard]] Instant read_clock();
  void perform(const std::vector<Action>& actions);
  void report(Instant now, bool is_last);

  std::optional<RendezvousClient> launcher_;
  std::vector<PoolWorker> news_;
  WorkerConnections connections_;
  std::vector<std::string> hosts_;
  Descriptor wake_event_;
  bool quiet_;

  // Only the thread uses these.
  Instant last_turn_ = Clock::now();
  Clock::duration suspended_{};
  Instant counts_due_{};
  Instant reminder_due_;
  PoolCounts counts_sent_;

  std::mutex mutex_;  ///< This guards what follows.
  std::condition_variable changed_;
  Scheduler scheduler_;
  std::size_t waiters_ = 0;
  bool wake_pending_ = false;
  bool stopping_ = false;
  std::string failure_;
  std::thread thread_;
};

/// Describes a failed task: "task 3 failed on gpu2 after 3 attempts: ...".
[[nodiscard]] std::string describe_failure(const TaskOutcome& outcome);

}  // namespace trun::pool
