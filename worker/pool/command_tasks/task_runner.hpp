// A worker of `trun pool --tasks`, which is trun itself.
#pragma once

#include <span>
#include <string>

namespace trun {

/// Runs `command` for each task that the driver hands out, and returns the exit status.
[[nodiscard]] int serve_tasks(std::span<const std::string> command);

}  // namespace trun
