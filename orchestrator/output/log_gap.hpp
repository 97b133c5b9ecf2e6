// Keeps a log within --max-log-size by taking out its middle.
//
// A log that reaches the limit is replaced by its first quarter, a line that says how much is left
// out, and its last quarter. So it is a plain file at every moment, and each byte is written about
// twice.
#pragma once

#include <cstdint>
#include <string>

namespace trun {

inline constexpr std::uint64_t log_limit_min = 1024;

/// Where a log has the line that stands for its middle. All three are 0 if it is whole.
struct LogGap {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t bytes_left_out = 0;

  /// Turns a position in the file into one in all that the rank has printed.
  [[nodiscard]] std::uint64_t to_stream(std::uint64_t offset) const;
  /// Does the reverse. A position in the gap gives the start of the gap's line.
  [[nodiscard]] std::uint64_t to_file(std::uint64_t position) const;
};

[[nodiscard]] LogGap find_log_gap(int file, std::uint64_t limit);

/// Replaces the log in one step, and returns its new size. It must be over 3/4 of the limit.
/// Throws Error.
std::uint64_t shorten_log(const std::string& path, std::uint64_t limit);

}  // namespace trun
