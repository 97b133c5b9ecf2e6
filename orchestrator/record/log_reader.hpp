#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "orchestrator/output/line_assembler.hpp"
#include "orchestrator/record/record.hpp"

namespace trun {

struct LogChoice {
  std::optional<std::vector<bool>> ranks;
  std::optional<std::uint32_t> tail;  ///< Lines of each file.
};

/// Copies one attempt's logs to stdout and stderr, with the prefixes of a running job.
class LogReader {
 public:
  /// Throws Error.
  LogReader(const Record& record, std::uint32_t attempt, const LogChoice& choice);

  /// What has been added since the last call. Unless `is_last`, an unfinished line waits.
  void print_new(bool is_last);

 private:
  void read(Source source, const std::string& name, bool is_last);
  void flush(Stream stream);

  std::string folder_;
  std::optional<std::uint32_t> tail_;
  std::vector<bool> shown_;
  std::array<LineAssembler, stream_count> lines_;
  std::map<Source, off_t> offsets_;
};

}  // namespace trun
