// The event loop of the launcher and the agent, with its timers and its waits on descriptors.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "base/clock.hpp"

namespace trun {

using Callback = std::function<void()>;

/// Runs callbacks on one thread, behind an interface that keeps Asio out of other files.
/// Call on_signal before starting any other thread, because it blocks the signal in the caller.
class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// Returns after stop().
  void run();
  void stop();
  void post(Callback callback);

  /// Returns a function that posts from any thread, and is safe to call after the loop is gone.
  [[nodiscard]] std::function<void(Callback)> poster() const;

  /// Destroys `object` after the current callback, which may be one of its own.
  void retire(std::shared_ptr<void> object);

  /// `number` must not be SIGCHLD, which the loop handles itself.
  void on_signal(int number, Callback callback);

  /// Reaps `child` when it exits, and passes its wait status to `callback`. The loop leaves other
  /// children alone, unless this process is a subreaper or has pid 1: then it takes them for
  /// orphans, and reaps them too.
  void on_child_exit(pid_t child, std::function<void(int)> callback);
  /// Drops the callback. The child is still reaped.
  void forget_child(pid_t child);

 private:
  friend class Timer;
  friend class Watcher;
  struct State;
  std::unique_ptr<State> state_;
};

/// Calls back once after a delay. The callback never runs after cancel(), another start() or the
/// timer's destruction.
class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void start(Duration delay, Callback callback);
  void cancel();
  [[nodiscard]] bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Waits on a descriptor, and makes it non-blocking. The descriptor must outlive the watcher.
/// Each wait fires once, and never after the watcher's destruction.
class Watcher {
 public:
  Watcher(EventLoop& loop, int descriptor);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  void when_readable(Callback callback);
  void when_writable(Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace trun
