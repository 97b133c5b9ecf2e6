// `trun pool --tasks`: the launch machine's end, and the two roles that trun itself takes on hosts.
#pragma once

#include "cmd/flags.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// After `trun pool`, it makes trun a driver or a worker. The user's command follows it.
inline constexpr std::string_view serve_argument = "--serve";
/// The number of tasks, where it is known before they are read.
inline constexpr const char* task_count_variable = "TRUN_POOL_TASKS";

struct TaskFiles {
  std::string tasks;  ///< "-" is stdin.
  std::optional<std::string> results;
};

/// Feeds the driver the tasks that have not succeeded yet, and stores its results.
[[nodiscard]] int launch_tasks(JobSpec spec, LaunchOptions options, const TaskFiles& files);

/// Reads tasks from stdin, and writes results to stdout.
[[nodiscard]] int drive_tasks();
/// Runs `command` for each task.
[[nodiscard]] int serve_tasks(Arguments command);

}  // namespace trun
