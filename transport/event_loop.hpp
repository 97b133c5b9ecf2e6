#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "transport/clock.hpp"

namespace trun {

using Callback = std::function<void()>;

/// One Asio thread, behind an interface that keeps Asio's headers in one file.
/// Make it before any other thread, because it blocks the signals that it handles.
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

  /// Posts from any thread, and stays safe to call once the loop is gone.
  [[nodiscard]] std::function<void(Callback)> poster() const;

  /// Destroys `object` after the current callback, which may be one of its own.
  void retire(std::shared_ptr<void> object);

  void on_signal(int number, Callback callback);

  /// The loop reaps every child; this asks for one child's wait status.
  void on_child_exit(pid_t child, std::function<void(int)> callback);
  void forget_child(pid_t child);

 private:
  friend class Timer;
  friend class Watcher;
  struct State;
  std::unique_ptr<State> state_;
};

/// Never fires after cancel(), another start() or its destruction.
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

/// Waits on a descriptor that it does not own and that must outlive it; makes it non-blocking.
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
