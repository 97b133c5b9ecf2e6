// The launch machine's end of `trun pool --tasks`.
#pragma once

#include "orchestrator/launcher/launcher.hpp"

namespace trun {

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
  [[nodiscard]] int launch(JobSpec& spec, LaunchOptions options);

 private:
  struct Files;
  std::optional<std::string> results_path_;
  std::unique_ptr<Files> files_;
  std::optional<std::uint64_t> left_;  ///< This is unknown for a pipe.
};

}  // namespace trun
