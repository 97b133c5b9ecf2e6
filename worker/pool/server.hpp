#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "worker/pool/link.hpp"
#include "worker/pool/wear.hpp"

namespace trun::pool {

/// A worker's side of a pool: it hands out one task at a time. A thread of its own gives tasks that
/// wait behind a long one back to the driver.
class Server {
 public:
  struct Work {
    Assignment assignment;
    std::string payload;
    SharedBytes shared;
  };
  enum class Turn : std::uint8_t { wait, work, leave };

  /// The worker that the environment describes.
  Server();
  /// The only worker of a driver in this process. It leaves when that one stops.
  explicit Server(const Address& address);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Gives Turn::wait after at most `patience`, or a signal. On Turn::leave the process is to exit,
  /// and is then replaced. Throws Error if the driver's host cannot be reached.
  [[nodiscard]] Turn next(Duration patience);
  /// Valid from Turn::work until `finish`.
  [[nodiscard]] const Work& work() const { return *work_; }
  void finish(Ending ending, std::string_view body);

 private:
  enum class Phase : std::uint8_t { dialing, serving, leaving, dismissed };

  Server(const Address& address, const Settings& settings, bool in_job);
  void dial(Duration patience);
  void receive();
  void watch_long_tasks();

  Endpoint endpoint_;
  Hello hello_;
  bool in_job_;
  Wear wear_;
  Descriptor dialing_;
  Instant began_dialing_ = Clock::now();
  Instant last_answer_ = Clock::now();  ///< From the driver's host, if only a refusal.
  bool needs_checkup_ = false;

  std::mutex mutex_;  ///< Guards what follows.
  std::condition_variable closed_;
  bool is_closed_ = false;
  Phase phase_ = Phase::dialing;
  bool has_left_ = false;
  std::optional<Link> link_;
  std::map<CallId, SharedBytes> shared_;
  std::deque<Work> inbox_;
  std::optional<Work> work_;
  Instant work_began_{};
  std::thread watcher_;
};

}  // namespace trun::pool
