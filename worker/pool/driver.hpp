#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "transport/rendezvous_client.hpp"
#include "worker/pool/switchboard.hpp"

namespace trun::pool {

/// No task can run any more.
class Breakdown : public Error {
 public:
  explicit Breakdown(const std::string& message) : Error(exit_status::host, message) {}
};

/// The driver's side of a pool. A thread of its own performs what the scheduler decides, so workers
/// are fed, timed and replaced while the program is busy. Any thread may call it.
class Driver {
 public:
  /// In a pool's job it takes the place that the environment gives it. Outside one it awaits a
  /// single worker on loopback, which the caller is to run.
  explicit Driver(const Settings& settings);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() { stop(); }
  /// Later calls throw UsageError.
  void stop();

  [[nodiscard]] const Address& address() const { return switchboard_.address(); }
  /// Of each worker.
  [[nodiscard]] const std::vector<std::string>& hosts() const { return hosts_; }

  [[nodiscard]] CallId begin(CallOptions options);
  void submit(CallId call, SharedBytes payload, std::optional<std::string> key = {},
              std::optional<std::string_view> host = {});
  void end_input(CallId call);
  /// Gives Step::wait after `patience`, and fills `outcome` for Step::take. Throws Breakdown once
  /// the outcomes that came before it are taken.
  [[nodiscard]] Step next(CallId call, Duration patience, bool has_input, Outcome& outcome);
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
  Switchboard switchboard_;
  std::vector<std::string> hosts_;
  Descriptor bell_;
  bool quiet_;

  // Of the thread alone.
  Instant last_turn_ = Clock::now();
  Clock::duration suspended_{};
  Instant counts_due_{};
  Instant reminder_due_;
  PoolCounts counts_sent_;

  std::mutex mutex_;  ///< Guards what follows.
  std::condition_variable changed_;
  Scheduler scheduler_;
  std::size_t waiters_ = 0;
  bool bell_rung_ = false;
  bool stopping_ = false;
  std::string failure_;
  std::thread thread_;
};

/// "task 3 failed on gpu2 after 3 attempts: ...", for an outcome that is no result.
[[nodiscard]] std::string describe_failure(const Outcome& outcome);

}  // namespace trun::pool
