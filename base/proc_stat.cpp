#include "base/proc_stat.hpp"

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

/// The numbers are those of proc(5).
namespace stat_field {
constexpr std::size_t state = 3;
constexpr std::size_t parent = 4;
constexpr std::size_t group = 5;
constexpr std::size_t session = 6;
constexpr std::size_t user_ticks = 14;
constexpr std::size_t system_ticks = 15;
constexpr std::size_t resident_pages = 24;
}  // namespace stat_field

constexpr std::size_t stat_bytes_max = 4096;

}  // namespace

std::optional<ProcStat> parse_proc_stat(std::string_view text) {
  // The text is "PID (NAME) STATE ...", and NAME may hold spaces and parentheses.
  const std::size_t name_end = text.rfind(')');
  if (name_end == std::string_view::npos) return std::nullopt;
  const auto fields = split_words(text.substr(name_end + 1));
  if (fields.size() <= stat_field::resident_pages - stat_field::state) return std::nullopt;
  const auto number = [&fields](std::size_t field) {
    return parse_unsigned(fields[field - stat_field::state]).value_or(0);
  };
  return ProcStat{.parent = static_cast<pid_t>(number(stat_field::parent)),
                  .group = static_cast<pid_t>(number(stat_field::group)),
                  .session = static_cast<pid_t>(number(stat_field::session)),
                  .cpu_ticks = number(stat_field::user_ticks) + number(stat_field::system_ticks),
                  .resident_pages = number(stat_field::resident_pages),
                  .is_stopped = fields.front() == "T"};
}

std::optional<ProcStat> read_proc_stat(pid_t pid) {
  const auto text = read_file(formatted("/proc/{}/stat", pid), stat_bytes_max);
  return text ? parse_proc_stat(*text) : std::nullopt;
}

}  // namespace trun
