// Tells what a terminal can do.
#pragma once

#include <sys/ioctl.h>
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

/// Returns the size of stdout, or the usual size if that is no terminal.
[[nodiscard]] inline TerminalSize terminal_size() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0)
    return {};
  return {window.ws_row, window.ws_col};
}

}  // namespace trun
