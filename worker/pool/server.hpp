// A worker of a pool.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "worker/pool/parcel_socket.hpp"
#include "worker/pool/recycle_policy.hpp"
#include "worker/pool/shared_copy.hpp"

namespace trun::pool {

/// A worker's side of a pool: it hands out one task at a time. A thread of its own gives tasks that
/// wait behind a long one back to the driver.
class Server {
 public:
  struct Work {
    Assignment assignment;
    SharedBytes payload;
    std::shared_ptr<const SharedCopy> shared;
  };
  enum class Turn : std::uint8_t { wait, work, leave };

  /// Serves as the worker that the environment describes.
  Server();
  /// Serves as the only worker of a driver in this process. It leaves when that one stops.
  explicit Server(const Address& address);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Gives Turn::wait after at most `patience`, or a signal. On Turn::leave the process is to exit,
  /// and is then replaced. Throws Error if the driver's host cannot be reached.
  [[nodiscard]] Turn next(Duration patience);
  /// The work is valid from Turn::work until `finish`. Throws UsageError at other times.
  [[nodiscard]] const Work& work() const;
  void finish(Ending ending, BodyParts body);
  void finish(Ending ending, std::string_view body) { finish(ending, BodyParts(&body, 1)); }

 private:
  enum class Phase : std::uint8_t { dialing, serving, leaving, dismissed };

  Server(const Address& address, const PoolSettings& settings, bool in_job);
  void dial(Duration patience);
  void receive();
  void take(const SharedAnswer& answer, std::string body);
  /// Tells whether the oldest task can begin.
  [[nodiscard]] bool has_work();
  void watch_long_tasks();

  Endpoint endpoint_;
  Hello hello_;
  bool in_job_;
  RecyclePolicy recycle_policy_;
  Descriptor dialing_;
  Instant began_dialing_ = Clock::now();
  /// The driver's host last answered then, if only with a refusal.
  Instant last_answer_ = Clock::now();
  bool needs_checkup_ = false;

  std::mutex mutex_;  ///< This guards what follows.
  std::condition_variable closed_;
  bool is_closed_ = false;
  Phase phase_ = Phase::dialing;
  bool has_left_ = false;
  std::optional<ParcelSocket> socket_;
  std::map<CallId, std::shared_ptr<SharedCopy>> shared_;
  std::deque<Work> inbox_;
  std::optional<Work> work_;
  Instant work_began_{};
  std::thread watcher_;
};

}  // namespace trun::pool
