// Prints what a job's ranks have printed, and how each attempt ended.
#pragma once

#include "orchestrator/client/job_finder.hpp"
#include "orchestrator/record/log_reader.hpp"

namespace trun {

struct LogOptions {
  LogChoice choice{};
  bool follow = false;
  std::optional<std::uint32_t>
      attempt{};  ///< Without one, it begins with the latest, or the first.
  bool all_attempts = false;
};

/// With `follow`, it keeps `record` up to date. Throws Error.
void print_logs(JobFinder& finder, Record& record, LogOptions options);

}  // namespace trun
