#include "orchestrator/agent/staging/setup_command.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "base/wait_status.hpp"

namespace trun {
namespace {

// The watchdog kills the process group when the agent's end of its standard input closes.
constexpr const char* setup_wrapper =
    "exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & "
    "exec /bin/sh -c -- \"$1\" 3<&-";

// Nothing holds the command back, so this bounds what can wait for a slow link.
constexpr std::uint64_t shown_bytes_max = std::uint64_t{4} << 20;
constexpr std::size_t setup_line_bytes_max = 4096;
constexpr std::size_t pipe_bytes = std::size_t{64} << 10;

}  // namespace

SetupCommand::SetupCommand(EventLoop& loop, const std::string& text, const std::string& folder,
                           const Environment& environment,
                           std::function<void(const FromAgent&)> send,
                           std::function<void(std::optional<Error>)> done)
    : loop_(loop),
      send_(std::move(send)),
      done_(std::move(done)),
      watcher_(loop, output_.reader.get()) {
  Environment unbuffered = environment;
  unbuffered.try_emplace("PYTHONUNBUFFERED", "1");
  const Spawned shell = spawn(
      {.program = "/bin/sh",
       .arguments = {"sh", "-c", setup_wrapper, "sh", text},
       .environment = flatten(unbuffered),
       .folder = folder,
       .standard_streams = {lifeline_.reader.get(), output_.writer.get(), output_.writer.get()}});
  if (shell.error != 0) {
    throw Error(ErrorCode::system, "cannot start the setup command: " + errno_text(shell.error));
  }
  shell_ = shell.pid;
  lifeline_.reader.reset();
  output_.writer.reset();
  loop.on_child_exit(shell_, [this](int wait_status) { finish(wait_status); });
  watch_output();
}

SetupCommand::~SetupCommand() {
  if (done_) loop_.forget_child(shell_);
}

void SetupCommand::watch_output() {
  watcher_.when_readable([this] {
    if (read_output() != 0) watch_output();
  });
}

ssize_t SetupCommand::read_output() {
  std::array<char, pipe_bytes> buffer;
  const ssize_t count = ::read(output_.reader.get(), buffer.data(), buffer.size());
  if (count <= 0 || !done_) return count;
  const std::string_view bytes(buffer.data(), static_cast<std::size_t>(count));
  keep_end(tail_, bytes, setup_line_bytes_max);
  unsent_ += bytes;
  send_lines(unsent_.rfind('\n') + 1);
  if (unsent_.size() > setup_line_bytes_max) send_lines(unsent_.size());
  return count;
}

void SetupCommand::send_lines(std::size_t bytes) {
  if (bytes > 0 && bytes_sent_ < shown_bytes_max) {
    send_(SetupOutput{unsent_.substr(0, bytes)});
    bytes_sent_ += bytes;
    if (bytes_sent_ >= shown_bytes_max) {
      send_(SetupOutput{formatted("(output past {} is not shown)", format_bytes(shown_bytes_max))});
    }
  }
  unsent_.erase(0, bytes);
}

void SetupCommand::finish(int wait_status) {
  read_output();
  send_lines(unsent_.size());
  std::optional<Error> failure;
  if (wait_status != 0) {
    const std::string words = last_line(tail_);
    failure =
        Error(ErrorCode::system, formatted("the setup command {}{}{}", describe_exit(wait_status),
                                           words.empty() ? "" : ": ", words));
  }
  std::exchange(done_, nullptr)(std::move(failure));
}

}  // namespace trun
