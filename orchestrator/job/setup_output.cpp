#include "orchestrator/job/setup_output.hpp"

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t setup_line_shown_max = 4096;

}  // namespace

std::vector<std::string> shown_setup_lines(std::string_view host, std::string_view lines) {
  std::vector<std::string> shown;
  for (std::string_view line : split(lines, '\n')) {
    // Of a line that redraws itself, only the last state is shown.
    while (line.ends_with('\r')) line.remove_suffix(1);
    line.remove_prefix(line.rfind('\r') + 1);
    if (trim(line).empty()) continue;
    shown.push_back(formatted("[setup {}] {}", host, printable(line, setup_line_shown_max)));
  }
  return shown;
}

}  // namespace trun
