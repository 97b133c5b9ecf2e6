// Runs a command and waits for its output. Code on the event loop uses Capture instead.
#pragma once

#include <csignal>
#include <functional>

#include "base/clock.hpp"
#include "base/process.hpp"

namespace trun {

/// This much of stdout is kept, and as much of stderr. The end is kept, because that is where
/// results and errors are.
inline constexpr std::size_t captured_bytes_max = std::size_t{8} << 20;

struct CapturedRun {
  int start_error = 0;  ///< This is the errno that kept it from starting.
  int wait_status = 0;
  bool timed_out = false;
  bool truncated = false;
  std::string out{};
  std::string err{};
};

/// run_captured shares this with a signal handler that passes signals on to the command.
struct SignalRelay {
  volatile std::sig_atomic_t group = 0;  ///< This is the command's process group, while it runs.
  volatile std::sig_atomic_t stop_signal = 0;  ///< The handler sets this.
};

/// These follow a command while it runs. Either may be empty.
struct RunWatcher {
  /// `stream` is STDOUT_FILENO or STDERR_FILENO. At most 64 KiB come at a time.
  std::function<void(int stream, std::string_view bytes)> on_output{};
  std::function<void()> on_turn{};  ///< This is called several times a second.
};

/// Runs a command to its own end, whatever it leaves in the background, and keeps its output.
/// Its process group is killed after `timeout`, unless that is zero, or if this process dies first.
/// After a stop signal it waits for the whole group: a wrapper script may die at once while the
/// program under it still saves its work.
[[nodiscard]] CapturedRun run_captured(Command command, Duration timeout, SignalRelay& relay,
                                       const RunWatcher& watcher = {});
/// Does the same for a caller that passes on no signals.
[[nodiscard]] CapturedRun run_captured(Command command, Duration timeout);

}  // namespace trun
