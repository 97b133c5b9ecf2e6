#include "transport/io/command_stream.hpp"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/io/child_processes.hpp"

namespace trun {
namespace {

// Older stderr is dropped, and so is output past its limit.
constexpr std::size_t error_bytes_max = std::size_t{32} * 1024;
constexpr std::size_t captured_bytes_max = std::size_t{1} << 20;

}  // namespace

std::unique_ptr<CommandStream> CommandStream::open(EventLoop& loop, Command command,
                                                   Explain explain) {
  auto [ours, theirs] = make_socket_pair();
  Pipe errors = make_pipe();
  command.standard_streams = {theirs.get(), theirs.get(), errors.writer.get()};
  const pid_t child = start_helper(command);
  return std::make_unique<CommandStream>(loop, child, std::move(ours), std::move(errors.reader),
                                         std::move(explain));
}

CommandStream::CommandStream(EventLoop& loop, pid_t child, Descriptor socket, Descriptor errors,
                             Explain explain)
    : DescriptorStream(loop, std::move(socket)),
      loop_(loop),
      child_(child),
      errors_(std::move(errors)),
      errors_watcher_(loop, errors_.get()),
      explain_(std::move(explain)) {
  errors_watcher_.when_readable([this] { read_errors(); });
  loop_.on_child_exit(child_, [this](int wait_status) {
    wait_status_ = wait_status;
    end_if_done();
  });
}

CommandStream::~CommandStream() {
  if (wait_status_) return;
  loop_.forget_child(child_);
  ::kill(-child_, SIGKILL);
}

void CommandStream::on_input_ended() {
  input_ended_ = true;
  end_if_done();
}

void CommandStream::read_errors() {
  std::array<char, 65536> buffer;
  const ssize_t count = ::read(errors_.get(), buffer.data(), buffer.size());
  if (count == 0) return;
  if (count > 0) {
    keep_end(error_text_, {buffer.data(), static_cast<std::size_t>(count)}, error_bytes_max);
  }
  errors_watcher_.when_readable([this] { read_errors(); });
}

void CommandStream::end_if_done() {
  if (!input_ended_ || !wait_status_) return;
  const int wait_status = *wait_status_;
  read_errors();
  report_end(explain_(wait_status, error_text_));
}

Capture::Capture(EventLoop& loop, Command command, Duration limit, std::function<void(Result)> done)
    : loop_(loop), timer_(loop), done_(std::move(done)) {
  try {
    stream_ =
        CommandStream::open(loop, std::move(command), [](int status, std::string_view errors) {
          if (status == 0) return StreamEnd{};
          return StreamEnd{.reason = trim(errors).empty() ? "it " + describe_exit(status)
                                                          : printable(trim(errors), 400)};
        });
  } catch (const Error& error) {
    timer_.start(0ms, [this, failure = std::string(error.what())] { finish(failure, false); });
    return;
  }
  stream_->set_handlers({.on_data =
                             [this](std::string_view bytes) {
                               output_ += bytes.substr(0, captured_bytes_max - output_.size());
                             },
                         .on_writable = [] {},
                         .on_end = [this](const StreamEnd& end) { finish(end.reason, false); }});
  timer_.start(limit, [this, limit] { finish("no answer in " + format_duration(limit), true); });
}

void Capture::finish(std::string failure, bool timed_out) {
  timer_.cancel();
  if (stream_) stream_->silence();
  loop_.retire(std::move(stream_));
  std::exchange(done_, nullptr)(
      {.output = std::move(output_), .failure = std::move(failure), .timed_out = timed_out});
}

}  // namespace trun
