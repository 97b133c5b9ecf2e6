// `trun pool --tasks`: the launch machine's end, and the two roles that trun itself takes on hosts.
#pragma once

#include "cmd/flags.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// After `trun pool`, it makes trun a driver or a worker. The user's command follows it.
inline constexpr std::string_view serve_argument = "--serve";
/// The number of tasks, where it is known before they are read.
inline constexpr const char* task_count_variable = "TRUN_POOL_TASKS";

/// Feeds the driver the tasks that have not succeeded yet, and stores its results.
class TaskJob {
 public:
  /// Opens and checks both files, and starts no thread. `tasks` may be "-" for stdin.
  TaskJob(const std::string& tasks, std::optional<std::string> results, bool quiet);
  TaskJob(const TaskJob&) = delete;
  TaskJob& operator=(const TaskJob&) = delete;
  ~TaskJob();

  [[nodiscard]] bool is_empty() const { return left_ == 0U; }
  /// Call it once.
  [[nodiscard]] int launch(JobSpec spec, LaunchOptions options);

 private:
  struct Files;
  std::optional<std::string> results_path_;
  std::unique_ptr<Files> files_;
  std::optional<std::uint64_t> left_;  ///< Unknown for a pipe.
};

/// Reads tasks from stdin, and writes results to stdout.
[[nodiscard]] int drive_tasks();
/// Runs `command` for each task.
[[nodiscard]] int serve_tasks(Arguments command);

}  // namespace trun
