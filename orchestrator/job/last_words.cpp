#include "orchestrator/job/last_words.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t line_bytes_shown_max = 400;
constexpr std::size_t plain_lines_max = 10;
// A traceback with more lines than this after it was handled, and the rank went on.
constexpr std::size_t lines_after_traceback_max = 16;

constexpr std::array libraries{"gloo", "nccl", "c10d",  "tcpstore", "torch.distributed",
                               "mpi_", "mpid", "mpir_", "ucx",      "coordination service",
                               "trun."};
constexpr std::array broken{"connection closed", "connection reset", "connection refused",
                            "broken pipe",       "brokenpipe",       "connection was likely closed",
                            "socket closed",     "failed to recv",   "read error"};
constexpr std::array gone{"closed by peer",           "closed by remote",
                          "remote process exited",    "ncclremoteerror",
                          "communicator was aborted", "trun.peererror",
                          "process failed",           "communication error with rank"};
constexpr std::array silent{"timed out", "timeout"};

bool mentions(const std::string& text, const auto& phrases) {
  return std::ranges::any_of(phrases, [&](const char* phrase) { return contains(text, phrase); });
}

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

}  // namespace

LastWords::LastWords(std::string_view text) {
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

Echo LastWords::echo() const {
  std::span<const std::string> error = lines_;
  if (has_traceback_) {
    // The first exception of a chain is the cause; what follows it may be any thread's noise.
    error = {std::find_if_not(lines_.begin() + 1, lines_.end(), is_frame), lines_.end()};
    const bool goes_on = !error.empty() && contains(error.front(), "torch.distributed.Dist");
    error = error.first(std::min<std::size_t>(error.size(), goes_on ? 4 : 1));
  }
  Echo strongest = Echo::none;
  for (const std::string& line : error) {
    const std::string text = lowercase(line);
    const bool of_a_library = mentions(text, libraries);
    if (mentions(text, broken))
      strongest = std::max(strongest, of_a_library ? Echo::peer_gone : Echo::connection);
    if (mentions(text, gone)) strongest = std::max(strongest, Echo::peer_gone);
    if (of_a_library && mentions(text, silent)) strongest = Echo::peer_silent;
  }
  return strongest;
}

std::vector<std::string> LastWords::excerpt(std::size_t lines_max) const {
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
