#include "orchestrator/output/transfer_bar.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "orchestrator/output/terminal.hpp"

namespace trun {
namespace {

constexpr std::size_t bar_columns = 10;
constexpr std::size_t title_columns_min = 16;
constexpr int digits = 3;
// The rate is that of the last few seconds.
constexpr Duration rate_span = 5s;
constexpr Duration redraw_interval = 300ms;
constexpr std::string_view erase_line = "\r\x1b[K";

/// Ends the process as the signal would have, but leaves no bar behind.
void erase_and_end(int signal) {
  [[maybe_unused]] const ssize_t written =
      ::write(STDERR_FILENO, erase_line.data(), erase_line.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Does nothing unless Ctrl-C has the `expected` handler now.
void replace_interrupt_handler(sighandler_t expected, sighandler_t wanted) {
  struct sigaction current{};
  ::sigaction(SIGINT, nullptr, &current);
  if (current.sa_handler == expected) std::signal(SIGINT, wanted);
}

}  // namespace

std::string TransferBar::draw(const StageProgress& progress, Instant now) {
  const std::uint64_t total = std::max<std::uint64_t>(progress.total_bytes, 1);
  const std::uint64_t done = std::min(progress.done_bytes, total);
  if (!samples_.empty() &&
      (samples_.back().second.total_bytes != total || samples_.back().second.done_bytes > done)) {
    samples_.clear();
  }
  samples_.emplace_back(now, StageProgress{done, total});
  while (samples_.size() > 2 && now - samples_.front().first > rate_span) samples_.pop_front();

  std::string bar(done * bar_columns / total, '#');
  bar.resize(bar_columns, '-');
  std::string text =
      formatted("[{}] {} of {}", bar, format_bytes(done, digits), format_bytes(total, digits));
  const auto& [then, earlier] = samples_.front();
  if (now - then < redraw_interval || done == earlier.done_bytes) return text;
  const double rate = static_cast<double>(done - earlier.done_bytes) /
                      std::chrono::duration<double>(now - then).count();
  const Duration left = duration_of_seconds(static_cast<double>(total - done) / rate);
  return formatted("{}, {}/s, {} left", text,
                   format_bytes(static_cast<std::uint64_t>(rate), digits),
                   format_duration(std::chrono::ceil<std::chrono::seconds>(left)));
}

TerminalBar::TerminalBar(std::string title, bool is_wanted)
    : title_(std::move(title)),
      due_(is_wanted && can_redraw(STDERR_FILENO) ? Clock::now() + redraw_interval
                                                  : Instant::max()) {}

TerminalBar::~TerminalBar() {
  if (!is_shown_) return;
  write_all(STDERR_FILENO, erase_line);
  replace_interrupt_handler(erase_and_end, SIG_DFL);
}

void TerminalBar::show(const StageProgress& progress) {
  const Instant now = Clock::now();
  if (now < due_) return;
  due_ = now + redraw_interval;
  if (!std::exchange(is_shown_, true)) replace_interrupt_handler(SIG_DFL, erase_and_end);
  const std::string figures = ": " + bar_.draw(progress, now);
  const std::size_t columns = terminal_size(STDERR_FILENO).columns;
  const std::string title = clip(
      "trun: " + title_, std::max(columns, figures.size() + title_columns_min) - figures.size());
  // A line that wrapped could not be drawn over.
  write_all(STDERR_FILENO,
            formatted("{}\x1b[?7l{}\x1b[?7h", erase_line, clip(title + figures, columns)));
}

}  // namespace trun
