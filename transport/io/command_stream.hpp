// Talks to helper commands from the event loop.
#pragma once

#include <memory>

#include "base/process.hpp"
#include "transport/io/descriptor_stream.hpp"

namespace trun {

/// A byte stream to a child's stdin and stdout. It ends once the child has exited and its output
/// is read. Destroying it kills the child's process group.
class CommandStream final : public DescriptorStream {
 public:
  /// Words the end of the stream from the child's wait status and the end of its stderr.
  using Explain = std::function<StreamEnd(int wait_status, std::string_view errors)>;

  /// Throws Error if the command cannot be started.
  [[nodiscard]] static std::unique_ptr<CommandStream> open(EventLoop& loop, Command command,
                                                           Explain explain);

  CommandStream(EventLoop& loop, pid_t child, Descriptor socket, Descriptor errors,
                Explain explain);
  ~CommandStream() override;

 private:
  void on_input_ended() override;
  void read_errors();
  void end_if_done();

  EventLoop& loop_;
  pid_t child_;
  Descriptor errors_;
  Watcher errors_watcher_;
  Explain explain_;
  std::string error_text_;
  std::optional<int> wait_status_;
  bool input_ended_ = false;
};

/// Runs a short command for its output, within a deadline.
class Capture {
 public:
  struct Result {
    std::string output{};
    std::string failure{};  ///< This is empty if the command exited 0.
    bool timed_out = false;
  };

  /// `done` runs once, from the loop, unless this is destroyed first.
  Capture(EventLoop& loop, Command command, Duration limit, std::function<void(Result)> done);

 private:
  void finish(std::string failure, bool timed_out);

  EventLoop& loop_;
  Timer timer_;
  std::unique_ptr<CommandStream> stream_;
  std::string output_;
  std::function<void(Result)> done_;
};

}  // namespace trun
