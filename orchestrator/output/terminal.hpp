#pragma once

#include <unistd.h>

#include "transport/process.hpp"

namespace trun {

/// A terminal that understands escape sequences.
[[nodiscard]] inline bool can_redraw(int descriptor) {
  return ::isatty(descriptor) == 1 && environment_value("TERM") != "dumb";
}

[[nodiscard]] inline bool takes_colour(int descriptor) {
  return can_redraw(descriptor) && !environment_value("TERM").empty() &&
         environment_value("NO_COLOR").empty();
}

}  // namespace trun
