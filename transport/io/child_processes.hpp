// Starts helper commands, such as ssh and nvidia-smi, and waits for them. This is the only user of
// Boost.Process.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

namespace boost::asio {
class io_context;
}

namespace trun {

struct Command;

/// Starts `command` as `spawn` would, but ignores its CPUs and further descriptors. The caller
/// must pass the result to EventLoop::on_child_exit. Throws Error if the program cannot be run.
[[nodiscard]] pid_t start_helper(const Command& command);

/// The part of EventLoop that waits for children. It relies on SIGCHLD and not on pidfd_open, which
/// kernels before 5.3 lack.
class ChildWatcher {
 public:
  explicit ChildWatcher(boost::asio::io_context& context);
  ChildWatcher(const ChildWatcher&) = delete;
  ChildWatcher& operator=(const ChildWatcher&) = delete;
  ~ChildWatcher();

  void watch(pid_t child, std::function<void(int wait_status)> callback);
  void forget(pid_t child);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trun
