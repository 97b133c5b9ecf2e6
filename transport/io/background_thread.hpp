// Keeps work that can block, such as hashing, locks, the disk and name lookups, off an event loop.
#pragma once

#include <memory>
#include <thread>

#include "transport/io/event_loop.hpp"

namespace trun {

/// Runs jobs one at a time, in order, on a thread that starts with the first of them.
class BackgroundThread {
 public:
  explicit BackgroundThread(EventLoop& loop);
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() { stop(); }

  /// Runs `work` on the thread, and then `done` with its result on the loop. `work` must not throw,
  /// and must own what it uses, because it may outlive this object. `done` never runs after stop().
  template <class Work, class Done>
  void run(Work work, Done done) {
    push([work = std::move(work), done = std::move(done)]() mutable -> Callback {
      return [result = work(), done = std::move(done)]() mutable { done(std::move(result)); };
    });
  }

  /// Drops the jobs that have not begun, and waits a moment for the one that has. Returns false if
  /// that one still runs. The process must then end by `_Exit`, which destroys no static object.
  bool stop();

 private:
  struct State;

  /// The job returns what is then to run on the loop.
  void push(std::function<Callback()> job);
  static void serve(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace trun
