#include "base/captured_run.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/ptrace_stop.hpp"

namespace trun {
namespace {

constexpr long pidfd_open_call = 434;  // On every CPU; the headers for glibc 2.28 lack it.
constexpr Duration poll_interval = 250ms;

class OutputPipe {
 public:
  OutputPipe(int stream, const RunWatcher& watcher) : stream_(stream), watcher_(watcher) {}

  [[nodiscard]] int writer() const { return pipe_.writer.get(); }
  void close_writer() { pipe_.writer.reset(); }
  [[nodiscard]] pollfd entry() const { return {pipe_.reader.get(), POLLIN, 0}; }

  /// Call it only when there is something to read.
  std::size_t read() {
    std::array<char, 65536> buffer;
    const ssize_t count = ::read(pipe_.reader.get(), buffer.data(), buffer.size());
    if (count <= 0) {
      pipe_.reader.reset();
      return 0;
    }
    bytes_.append(buffer.data(), static_cast<std::size_t>(count));
    if (watcher_.on_output)
      watcher_.on_output(stream_, {buffer.data(), static_cast<std::size_t>(count)});
    if (bytes_.size() > 2 * captured_bytes_max) cut();
    return static_cast<std::size_t>(count);
  }

  /// Takes what the pipe holds now, and no more: a background process could write for ever.
  std::string finish(bool& truncated) {
    int held = 0;
    if (pipe_.reader) ::ioctl(pipe_.reader.get(), FIONREAD, &held);
    while (held > 0 && pipe_.reader) held -= static_cast<int>(read());
    if (bytes_.size() > captured_bytes_max) cut();
    truncated = truncated || was_cut_;
    return std::move(bytes_);
  }

 private:
  void cut() {
    bytes_.erase(0, bytes_.size() - captured_bytes_max);
    was_cut_ = true;
  }

  int stream_;
  const RunWatcher& watcher_;
  Pipe pipe_ = make_pipe();
  std::string bytes_;
  bool was_cut_ = false;
};

/// Has the kernel kill a process group if this process dies, even by SIGKILL; a parent-death signal
/// reaches only the group's leader. It is a pipe that announces I/O to the group with SIGKILL. Both
/// ends are set so, because the one that closes first signals through the other.
class KillGroupOnExit {
 public:
  KillGroupOnExit() {
    for (const int end : ends()) {
      ::fcntl(end, F_SETSIG, SIGKILL);
      ::fcntl(end, F_SETFL, O_ASYNC);
    }
  }
  KillGroupOnExit(const KillGroupOnExit&) = delete;
  KillGroupOnExit& operator=(const KillGroupOnExit&) = delete;
  ~KillGroupOnExit() { tie_to(0); }

  void tie_to(pid_t group) const {
    for (const int end : ends()) ::fcntl(end, F_SETOWN, -group);
  }

 private:
  [[nodiscard]] std::array<int, 2> ends() const { return {pipe_.reader.get(), pipe_.writer.get()}; }

  Pipe pipe_ = make_pipe();
};

}  // namespace

CapturedRun run_captured(Command command, Duration timeout, SignalRelay& relay,
                         const RunWatcher& watcher) {
  OutputPipe out(STDOUT_FILENO, watcher);
  OutputPipe err(STDERR_FILENO, watcher);
  const KillGroupOnExit kill_on_exit;
  command.standard_streams = {-1, out.writer(), err.writer()};
  const Spawned child = spawn(command);
  if (child.error != 0) return {.start_error = child.error};
  kill_on_exit.tie_to(child.pid);
  relay.group = child.pid;
  if (relay.stop_signal != 0) ::kill(-child.pid, relay.stop_signal);  // It came during the spawn.
  out.close_writer();
  err.close_writer();

  // Before Linux 5.3 nothing can be polled for the exit, so it is looked for often.
  Descriptor exited(static_cast<int>(::syscall(pidfd_open_call, child.pid, 0)));
  bool is_reaped = false;
  Instant deadline = timeout > 0ms ? Clock::now() + timeout : Instant::max();
  CapturedRun run;
  do {
    const Duration left = std::chrono::ceil<Duration>(deadline - Clock::now());
    if (left <= 0ms) {
      ::kill(-child.pid, SIGKILL);
      run.timed_out = true;
      deadline = Instant::max();
    }
    const Duration interval = exited ? poll_interval : 5ms;
    const Instant before = Clock::now();
    std::array<pollfd, 3> entries{out.entry(), err.entry(), {exited.get(), POLLIN, 0}};
    ::poll(entries.data(), entries.size(),
           static_cast<int>(std::clamp(left, 0ms, interval).count()));
    // Only a suspended job sleeps this long, and that time does not count against the command.
    const Clock::duration slept = Clock::now() - before;
    if (slept > 4 * poll_interval && deadline != Instant::max()) deadline += slept;
    if (entries[0].revents != 0) out.read();
    if (entries[1].revents != 0) err.read();
    if (watcher.on_turn) watcher.on_turn();
    is_reaped = is_reaped || (::waitpid(child.pid, &run.wait_status, WNOHANG) != 0 &&
                              !resume_if_traced(child.pid, run.wait_status));
    if (is_reaped) exited.reset();
  } while (!is_reaped || (relay.stop_signal != 0 && ::kill(-child.pid, 0) == 0));
  relay.group = 0;
  run.out = out.finish(run.truncated);
  run.err = err.finish(run.truncated);
  return run;
}

CapturedRun run_captured(Command command, Duration timeout) {
  SignalRelay unused;
  return run_captured(std::move(command), timeout, unused);
}

}  // namespace trun
