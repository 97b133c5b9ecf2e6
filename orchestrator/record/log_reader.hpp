// Reads the ranks' saved output back.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "orchestrator/output/line_assembler.hpp"
#include "orchestrator/record/log_times.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/task_log.hpp"

namespace trun {

struct LogChoice {
  std::optional<std::vector<bool>> ranks{};
  std::optional<std::uint32_t> tail{};  ///< Only this many lines of each file are shown.
  bool timestamps = false;  ///< Lines then have their times, and come in the order of those.
  std::optional<std::uint64_t> task{};
};

/// Copies one attempt's logs to stdout and stderr, with the prefixes of a running job.
class LogReader {
 public:
  /// Throws Error.
  LogReader(const Record& record, std::uint32_t attempt, const LogChoice& choice);

  /// Prints what has been added since the last call. Unless `is_last`, an unfinished line waits.
  void print_new(bool is_last);
  /// This is set if a task was chosen.
  [[nodiscard]] const std::optional<TaskLog>& task() const { return task_; }

 private:
  void print_by_time(bool is_last);
  void print_by_rank(bool is_last);
  /// Reads up to that position in the stream. Returns false if the file does not reach it yet.
  bool read(Source source, std::uint64_t until);
  [[nodiscard]] LineAssembler& lines_of(Stream stream);
  void flush(Stream stream);
  [[nodiscard]] std::string with_times(std::string_view lines, Stream stream);

  std::string folder_;
  std::optional<std::uint32_t> tail_;
  std::vector<bool> shown_;
  std::optional<TaskLog> task_;
  std::array<LineAssembler, stream_count> lines_;
  bool shares_terminal_ = false;  ///< One assembler then serves both streams, and draws their bars.
  std::optional<std::uint64_t> log_bytes_max_;
  std::vector<LogTimes> times_;  ///< With timestamps, each stream has one.
  std::uint64_t time_ = 0;
  std::map<Source, std::uint64_t> last_times_;
  std::array<bool, stream_count> is_mid_line_{};
  std::map<Source, std::uint64_t> positions_;  ///< These count what a gap leaves out, too.
};

}  // namespace trun
