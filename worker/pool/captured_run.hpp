#pragma once

#include <csignal>

#include "transport/clock.hpp"
#include "transport/process.hpp"

namespace trun::pool {

/// Of each of the two streams. The end is kept, since that is where results and errors are.
inline constexpr std::size_t captured_bytes_max = std::size_t{8} << 20;

struct CapturedRun {
  int start_error = 0;  ///< The errno that kept it from starting.
  int wait_status = 0;
  bool timed_out = false;
  bool truncated = false;
  std::string out{};
  std::string err{};
};

/// Shared with a signal handler that passes signals on to the command.
struct Relay {
  volatile std::sig_atomic_t group = 0;        ///< The command's process group, while it runs.
  volatile std::sig_atomic_t stop_signal = 0;  ///< Set by the handler.
};

/// Runs a command to its own end, whatever it leaves in the background, and keeps its output.
/// Its process group is killed after `timeout`, unless that is zero, or if this process dies first.
/// After a stop signal it waits for the whole group: a wrapper script may die at once while the
/// program under it still saves its work.
[[nodiscard]] CapturedRun run_captured(Command command, Duration timeout, Relay& relay);

}  // namespace trun::pool
