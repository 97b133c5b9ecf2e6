// The result of one task of `trun pool --tasks`, and its JSON line.
#pragma once

#include "transport/protocol/wire.hpp"

namespace trun {

/// What the driver gives a worker.
struct NumberedTask {
  std::uint64_t number = 0;  ///< The tasks of a file count from 1.
  std::string line{};
  TRUN_FIELDS(number, line)
};

/// What a worker tells the driver of one attempt at a task.
struct TaskReport {
  int exit_code = 0;
  std::string out{};
  std::string err{};
  std::string error{};  ///< Unless the program exited by itself, this says what happened.
  bool truncated = false;
  TRUN_FIELDS(exit_code, out, err, error, truncated)
};

struct TaskResult {
  std::string task;
  std::uint64_t number = 0;
  std::string host;
  TaskReport report;
  double seconds = 0;
  std::uint32_t attempts = 0;
};

/// Returns the result as JSON, with a newline at its end.
[[nodiscard]] std::string result_line(const TaskResult& result);

}  // namespace trun
