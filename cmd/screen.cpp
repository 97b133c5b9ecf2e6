#include "cmd/screen.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/output/terminal.hpp"

namespace trun {

std::string as_screen(std::string_view text) {
  if (!can_redraw(STDOUT_FILENO)) return std::string(text);
  const TerminalSize size = terminal_size();
  const auto lines = split(trim(text), '\n');
  std::string screen = "\x1b[H\x1b[?7l";
  for (const std::string_view line :
       std::span(lines).first(std::min<std::size_t>(lines.size(), size.rows - 1U))) {
    screen += formatted("\x1b[K{}\n", clip(line, size.columns));
  }
  return screen + "\x1b[J\x1b[?7h";
}

}  // namespace trun
