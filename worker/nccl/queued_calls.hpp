// Follows the calls that a program has queued on its streams without waiting for them.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "worker/nccl/communicators.hpp"

namespace trun::worker {

/// A thread reports the oldest unfinished call to the launcher, as a waiting rank would. If the
/// launcher or NCCL says that it cannot finish, the thread aborts the communicators. So a program
/// that waits for its stream in CUDA's own calls does not hang either.
/// All calls need a current context.
class QueuedCalls {
 public:
  /// All three must outlive this.
  QueuedCalls(const DeviceSettings& settings, const CudaContext& context,
              Communicators& communicators);
  QueuedCalls(const QueuedCalls&) = delete;
  QueuedCalls& operator=(const QueuedCalls&) = delete;
  ~QueuedCalls() { stop(nullptr); }

  void enqueue(const BufferCall& request, std::optional<Duration> timeout,
               const Communicators::Look& look);
  /// Follows the work that is on `stream` now, as if it were a call.
  void follow_stream(CUstream stream, std::optional<Duration> timeout);
  /// Gives each unfinished call this long from now on.
  void restart_timeouts(Duration timeout);
  [[nodiscard]] bool are_done();
  /// The program makes NCCL calls of its own, beside which no other thread may ask NCCL anything.
  void stop_asking_nccl() { asks_nccl_ = false; }
  /// Ends the thread. Ranks that still wait for this one get `cause`, if there is one.
  void stop(const Error* cause) noexcept;

 private:
  struct Summary {
    std::uint64_t serial = 0;       ///< The call's timeout starts again when this changes.
    std::uint64_t collectives = 0;  ///< This many collectives were queued up to and with this call.
    std::optional<BufferCall> request;
    CUstream stream = nullptr;
    std::optional<Duration> timeout;
  };
  struct Call {
    Summary summary;
    CudaEvent arrival;
    CudaEvent end;
    bool is_on_stream = false;
  };

  /// These need the mutex.
  Call& add(Summary summary);
  void drop_finished();
  void follow_oldest();

  void watch();
  void report();

  const DeviceSettings& settings_;
  const CudaContext& context_;
  Communicators& communicators_;
  std::atomic<bool> asks_nccl_ = true;

  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  std::list<Call> unfinished_;
  std::list<Call> spare_;  ///< These keep their events, which are slow to make.
  std::uint64_t last_serial_ = 0;
  std::uint64_t collectives_ = 0;

  // Only the thread uses the next four while it runs.
  Supervisor supervisor_;
  Summary oldest_;
  Instant oldest_since_;
  enum class State : std::uint8_t { waiting, empty, reported_empty } state_ = State::reported_empty;
  std::thread watcher_;
};

}  // namespace trun::worker
