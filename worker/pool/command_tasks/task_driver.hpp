// The driver of `trun pool --tasks`, which is trun itself.
#pragma once

namespace trun {

/// Reads tasks from stdin, writes their results to stdout, and returns the exit status.
[[nodiscard]] int drive_tasks();

}  // namespace trun
