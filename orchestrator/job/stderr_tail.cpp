#include "orchestrator/job/stderr_tail.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t line_bytes_shown_max = 400;
constexpr std::size_t plain_lines_max = 10;
// A traceback with more lines than this after it was handled, and the rank went on.
constexpr std::size_t lines_after_traceback_max = 16;

/// PyTorch puts "[rank3]: " before each line of a traceback.
std::string_view without_rank_tag(std::string_view line) {
  const std::size_t end = line.find("]:");
  if (!line.starts_with("[rank") || end == std::string_view::npos) return line;
  return line.substr(end + (line.substr(end).starts_with("]: ") ? 3 : 2));
}

bool opens_traceback(const std::string& line) {
  return line.ends_with("Traceback (most recent call last):");
}
bool is_frame(const std::string& line) { return line.starts_with(' '); }
bool links_tracebacks(const std::string& line) {
  return line.starts_with("During handling of the above") ||
         line.starts_with("The above exception was");
}

/// Returns a traceback's lines from its first exception on.
std::span<const std::string> after_frames(std::span<const std::string> traceback) {
  return {std::find_if_not(traceback.begin() + 1, traceback.end(), is_frame), traceback.end()};
}

}  // namespace

StderrTail::StderrTail(std::string_view text) {
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find_last_not_of(" \r") + 1);
    line = without_rank_tag(line.substr(line.rfind('\r') + 1));
    // PyTorch follows an error with dozens of its own C++ frames.
    if (!line.empty() && !line.starts_with("frame #"))
      lines_.push_back(printable(line, line_bytes_shown_max));
  }
  std::size_t after = 0;
  for (std::size_t at = lines_.size(); at-- > 0 && after <= lines_after_traceback_max;) {
    if (opens_traceback(lines_[at])) {
      after = 0;
      if (at > 0 && links_tracebacks(lines_[at - 1]) &&
          std::ranges::any_of(std::span(lines_).first(at), opens_traceback))
        continue;
      lines_.erase(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(at));
      has_traceback_ = true;
      return;
    }
    if (!is_frame(lines_[at])) ++after;
  }
  if (lines_.size() > plain_lines_max) lines_.erase(lines_.begin(), lines_.end() - plain_lines_max);
}

bool StderrTail::has_own_exception() const {
  if (!has_traceback_) return false;
  const auto error = after_frames(lines_);
  return !error.empty() && !may_be_a_peer_error(error.front());
}

SecondaryFailure StderrTail::secondary() const {
  std::span<const std::string> error = lines_;
  if (has_traceback_) {
    // The first exception of a chain is the cause; what follows it may be any thread's noise.
    error = after_frames(lines_);
    if (error.empty() || has_own_exception()) return SecondaryFailure::none;
    const bool goes_on = contains(error.front(), "torch.distributed.Dist");
    error = error.first(std::min<std::size_t>(error.size(), goes_on ? 4 : 1));
  }
  SecondaryFailure strongest = SecondaryFailure::none;
  for (const std::string& line : error) strongest = std::max(strongest, classify_error_line(line));
  return strongest;
}

bool StderrTail::mentions(std::string_view text) const {
  return std::ranges::any_of(lines_, [&](const std::string& line) { return contains(line, text); });
}

std::vector<std::string> StderrTail::excerpt(std::size_t lines_max) const {
  if (lines_.size() <= lines_max) return lines_;
  if (lines_max == 0) return {};
  const std::size_t head = has_traceback_ ? lines_max / 4 : 0;
  const auto tail = static_cast<std::ptrdiff_t>(lines_max - head - 1);
  std::vector<std::string> shown(lines_.begin(),
                                 lines_.begin() + static_cast<std::ptrdiff_t>(head));
  shown.push_back(
      formatted("  ... {} left out ...", count_of(lines_.size() - lines_max + 1, "line")));
  shown.insert(shown.end(), lines_.end() - tail, lines_.end());
  return shown;
}

}  // namespace trun
