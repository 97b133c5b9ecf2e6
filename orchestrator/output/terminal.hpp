// Tells what a terminal can do.
#pragma once

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {

/// Tells whether it is a terminal that understands escape sequences.
[[nodiscard]] inline bool can_redraw(int descriptor) {
  return ::isatty(descriptor) == 1 && environment_value("TERM") != "dumb";
}

[[nodiscard]] inline bool takes_colour(int descriptor) {
  return can_redraw(descriptor) && !environment_value("TERM").empty() &&
         environment_value("NO_COLOR").empty();
}

/// Returns the usual size if it is no terminal.
[[nodiscard]] inline TerminalSize terminal_size(int descriptor = STDOUT_FILENO) {
  winsize window{};
  if (::ioctl(descriptor, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0)
    return {};
  return {window.ws_row, window.ws_col};
}

[[nodiscard]] inline bool same_destination(int a, int b) {
  struct stat first{};
  struct stat second{};
  return ::fstat(a, &first) == 0 && ::fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace trun
