// What the launcher and the pool of `trun pool --tasks` agree on. The launcher writes a task on
// each line of the driver's stdin, and the driver writes a JSON line for each result to its stdout.
// A blank line stands for a task that is skipped, so the others keep their numbers. Each worker's
// stdout is a transcript of its tasks. docs/pool.md describes the results, and docs/records.md the
// transcript.
#pragma once

#include <cstddef>
#include <string_view>

namespace trun {

/// After `trun pool`, this word makes trun a driver or a worker. The user's command follows it.
inline constexpr std::string_view serve_argument = "--serve";
/// A worker's process has this name, so that its task's stack is read instead of its own.
inline constexpr const char* task_runner_name = "trun-tasks";
/// This variable holds the number of tasks, or 0 if that is unknown until they are read.
inline constexpr const char* task_count_variable = "TRUN_POOL_TASKS";
/// A task becomes an argument, and Linux takes no longer one.
inline constexpr std::size_t task_bytes_max = (std::size_t{128} << 10) - 1;
/// No line of a transcript is longer.
inline constexpr std::size_t transcript_line_bytes_max = std::size_t{128} << 10;
inline constexpr int task_result_version = 1;

}  // namespace trun
