// Reads /proc/PID/stat.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace trun {

struct ProcStat {
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  std::uint64_t cpu_ticks = 0;  ///< This is user and system time, without that of children.
  std::uint64_t resident_pages = 0;
  bool is_stopped = false;
};

/// Returns nothing if the text is cut short.
[[nodiscard]] std::optional<ProcStat> parse_proc_stat(std::string_view text);

/// Returns nothing if the process has gone, or is hidden from this user.
[[nodiscard]] std::optional<ProcStat> read_proc_stat(pid_t pid);

}  // namespace trun
