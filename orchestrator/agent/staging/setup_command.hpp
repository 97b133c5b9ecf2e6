// Runs the command of `--setup`.
#pragma once

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "transport/io/event_loop.hpp"
#include "transport/protocol/agent/messages.hpp"

namespace trun {

/// Runs a shell command, and sends its output line by line. What it leaves running in the
/// background is killed when this object or this process ends, in whatever way.
class SetupCommand {
 public:
  /// `done` gets the failure, if there is one. Throws Error if the shell cannot be started.
  SetupCommand(EventLoop& loop, const std::string& text, const std::string& folder,
               const Environment& environment, std::function<void(const FromAgent&)> send,
               std::function<void(std::optional<Error>)> done);
  SetupCommand(const SetupCommand&) = delete;
  SetupCommand& operator=(const SetupCommand&) = delete;
  ~SetupCommand();

 private:
  void watch_output();
  /// Returns the number of bytes read, as `read` does.
  ssize_t read_output();
  void send_lines(std::size_t bytes);
  void finish(int wait_status);

  EventLoop& loop_;
  std::function<void(const FromAgent&)> send_;
  std::function<void(std::optional<Error>)> done_;
  Pipe lifeline_ = make_pipe();
  Pipe output_ = make_pipe();
  Watcher watcher_;
  pid_t shell_ = -1;
  std::string unsent_;
  std::string tail_;
  std::uint64_t bytes_sent_ = 0;
};

}  // namespace trun
