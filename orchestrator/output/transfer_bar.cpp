#include "orchestrator/output/transfer_bar.hpp"

#include <algorithm>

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
  if (is_shown_) write_all(STDERR_FILENO, "\r\x1b[K");
}

void TerminalBar::show(const StageProgress& progress) {
  const Instant now = Clock::now();
  if (now < due_) return;
  due_ = now + redraw_interval;
  is_shown_ = true;
  const std::string figures = ": " + bar_.draw(progress, now);
  const std::size_t columns = terminal_size(STDERR_FILENO).columns;
  const std::string title = clip(
      "trun: " + title_, std::max(columns, figures.size() + title_columns_min) - figures.size());
  // A line that wrapped could not be drawn over.
  write_all(STDERR_FILENO, formatted("\r\x1b[K\x1b[?7l{}\x1b[?7h", clip(title + figures, columns)));
}

}  // namespace trun
