// The results of `trun pool --tasks`: a JSON line for each. docs/pool.md has the format.
#pragma once

#include <unordered_map>

#include "transport/descriptor.hpp"
#include "transport/wire.hpp"

namespace trun {

/// What a worker tells of one attempt.
struct TaskReport {
  int exit_code = 0;
  std::string out{};
  std::string err{};
  std::string error{};  ///< trun's own account, unless the program exited by itself.
  bool truncated = false;
  TRUN_FIELDS(exit_code, out, err, error, truncated)
};

struct TaskResult {
  std::string task;
  std::string host;
  TaskReport report;
  double seconds = 0;
  std::uint32_t attempts = 0;
};

/// With its newline.
[[nodiscard]] std::string result_line(const TaskResult& result);

/// How often each task has succeeded, since a line may be listed more than once.
using Successes = std::unordered_map<std::string, std::uint64_t>;

struct ResultsFile {
  Descriptor file;  ///< Locked, and open for appending whole lines.
  Successes successes;
};

/// Drops a last line that a crash cut short. Throws UsageError, having changed nothing, if the file
/// is in use or holds anything but results.
[[nodiscard]] ResultsFile open_results(const std::string& path);

}  // namespace trun
