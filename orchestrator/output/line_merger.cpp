#include "orchestrator/output/line_merger.hpp"

#include <algorithm>
#include <utility>

namespace trun {
namespace {

constexpr Duration hold_time = 1s;
constexpr std::size_t merging_bytes_max = std::size_t{16} << 20;
constexpr std::size_t line_overhead_bytes = 200;

}  // namespace

void LineMerger::add(Rank rank, std::string_view text, Instant now) {
  const auto entry = texts_.try_emplace(std::string(text)).first;
  ++entry->second.copies[rank];
  held_bytes_ += text.size() + line_overhead_bytes;
  queues_[rank].push_back({entry, now + hold_time});
  if (queues_[rank].size() == 1) note_front(rank);
}

void LineMerger::note_front(Rank rank) {
  const Held& front = queues_[rank].front();
  front.text->second.at_front.insert(rank);
  fronts_.emplace(front.due, rank);
}

LineMerger::Texts::iterator LineMerger::first_to_go(Texts::iterator text) {
  constexpr int steps_max = 16;  // Ranks may print the same lines in opposite orders.
  auto chosen = text;
  for (int step = 0; step < steps_max; ++step) {
    const Holders& holders = chosen->second;
    if (holders.copies.size() == holders.at_front.size()) return chosen;
    const auto behind = std::ranges::find_if(
        holders.copies, [&](const auto& each) { return !holders.at_front.contains(each.first); });
    chosen = queues_[behind->first].front().text;
  }
  return text;
}

std::optional<LineMerger::MergedLine> LineMerger::take_due(Instant now) {
  if (fronts_.empty()) return std::nullopt;
  const Held oldest = queues_[fronts_.begin()->second].front();
  if (now < oldest.due && oldest.text->second.at_front.size() < ranks_ &&
      held_bytes_ < merging_bytes_max)
    return std::nullopt;
  const auto text = first_to_go(oldest.text);
  const std::set<Rank> ranks = std::exchange(text->second.at_front, {});
  MergedLine line{text->first, {ranks.begin(), ranks.end()}};
  for (const Rank rank : ranks) {
    std::deque<Held>& queue = queues_[rank];
    fronts_.erase({queue.front().due, rank});
    queue.pop_front();
    held_bytes_ -= line.text.size() + line_overhead_bytes;
    --text->second.copies[rank];
    if (text->second.copies[rank] == 0) text->second.copies.erase(rank);
    if (!queue.empty()) note_front(rank);
  }
  if (text->second.copies.empty()) texts_.erase(text);
  return line;
}

}  // namespace trun
