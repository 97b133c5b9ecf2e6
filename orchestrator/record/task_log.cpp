#include "orchestrator/record/task_log.hpp"

#include <unistd.h>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "orchestrator/output/print.hpp"
#include "transport/protocol/command_tasks.hpp"

namespace trun {

TaskLog::TaskLog(std::uint64_t task) : name_(formatted("task {} ", task)) {}

void TaskLog::add(Rank worker, std::string_view bytes) {
  std::string& line = unfinished_lines_[worker];
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    if (line.size() < transcript_line_bytes_max) line += bytes.substr(0, end);
    if (end == std::string_view::npos) return;
    if (line.starts_with(name_)) print(std::string_view(line).substr(name_.size()));
    line.clear();
    bytes.remove_prefix(end + 1);
  }
}

void TaskLog::print(std::string_view entry) {
  has_begun_ = true;
  has_ended_ = has_ended_ || entry.starts_with("ended");
  const bool is_stdout = entry.starts_with("out");
  const std::size_t heading_bytes = std::string_view("out: ").size();
  if (entry.size() < heading_bytes || (!is_stdout && !entry.starts_with("err"))) {
    print_note(name_ + std::string(entry));
    return;
  }
  std::string text(entry.substr(heading_bytes));
  if (entry[heading_bytes - 2] == ':') text += '\n';
  if (!write_all(is_stdout ? STDOUT_FILENO : STDERR_FILENO, text))
    throw_errno("cannot print the logs");
}

}  // namespace trun
