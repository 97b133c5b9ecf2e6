#include "orchestrator/output/folder.hpp"

#include <algorithm>

namespace trun {
namespace {

constexpr Duration hold_time = 1s;
constexpr std::size_t held_bytes_max = std::size_t{16} << 20;
constexpr std::size_t line_overhead_bytes = 200;

}  // namespace

void Folder::add(Rank rank, std::string_view text, Instant now) {
  std::uint64_t& first_open = first_open_[rank];
  auto found = numbers_by_text_.lower_bound({text, first_open});
  if (found == numbers_by_text_.end() || found->first != text) {
    const Line& line = lines_.emplace_back(Line{std::string(text), {}, now + hold_time});
    found = numbers_by_text_.emplace(line.text, taken_ + lines_.size() - 1).first;
    held_bytes_ += text.size() + line_overhead_bytes;
  }
  lines_[found->second - taken_].ranks.push_back(rank);
  first_open = found->second + 1;
}

std::optional<Folder::Line> Folder::take_due(Instant now) {
  if (lines_.empty()) return std::nullopt;
  Line& first = lines_.front();
  if (now < first.due && first.ranks.size() < ranks_ && held_bytes_ < held_bytes_max)
    return std::nullopt;
  numbers_by_text_.erase({first.text, taken_++});
  held_bytes_ -= first.text.size() + line_overhead_bytes;
  Line line = std::move(first);
  lines_.pop_front();
  std::ranges::sort(line.ranks);
  return line;
}

}  // namespace trun
