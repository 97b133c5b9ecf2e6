// What a worker's tasks print, as they print it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace trun {

/// Writes lines like "task 7 out: text" to stdout. A slow reader never holds up a task: what it
/// does not take waits in memory, up to a limit.
class Transcript {
 public:
  Transcript();

  void begin(std::uint64_t task, std::string_view account);
  /// `stream` is STDOUT_FILENO or STDERR_FILENO.
  void add(int stream, std::string_view bytes);
  void note(std::string_view account);
  /// Writes as much as can be written without waiting, and tells whether that was all.
  bool flush();
  /// Does the same, but not soon after the last time, so that short tasks share a write.
  bool flush_if_due();

 private:
  std::uint64_t task_ = 0;
  std::size_t task_bytes_ = 0;
  bool is_cut_ = false;
  std::string waiting_;
  std::size_t written_ = 0;
  Instant flushed_{};
};

}  // namespace trun
