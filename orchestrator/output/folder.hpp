#pragma once

#include <deque>
#include <map>
#include <set>
#include <utility>

#include "transport/rank_messages.hpp"

namespace trun {

/// `--fold`: holds each line for a moment, for other ranks to print the same. Every rank's lines
/// keep their order.
class Folder {
 public:
  struct Line {
    std::string text;
    std::vector<Rank> ranks;
    Instant due;
  };

  /// A line that all `ranks` have printed waits no longer.
  explicit Folder(std::size_t ranks = 0) : ranks_(ranks) {}

  void add(Rank rank, std::string_view text, Instant now);
  [[nodiscard]] Instant next_due() const {
    return lines_.empty() ? Instant::max() : lines_.front().due;
  }
  /// With its ranks in ascending order.
  [[nodiscard]] std::optional<Line> take_due(Instant now);

 private:
  std::size_t ranks_;
  std::deque<Line> lines_;
  std::uint64_t taken_ = 0;  ///< A line's number is its place, counting those that were taken.
  std::size_t held_bytes_ = 0;
  std::set<std::pair<std::string_view, std::uint64_t>> numbers_by_text_;
  std::map<Rank, std::uint64_t> first_open_;  ///< The first line that the rank may still join.
};

}  // namespace trun
