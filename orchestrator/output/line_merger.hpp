// Merges equal lines of several ranks, for --fold.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <utility>

#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// `--fold`: holds each line for a moment, for other ranks to print the same. Every rank's lines
/// keep their order.
class LineMerger {
 public:
  struct MergedLine {
    std::string text;
    std::vector<Rank> ranks;
  };

  /// A line that all `ranks` have printed waits no longer.
  explicit LineMerger(std::size_t ranks = 0) : ranks_(ranks) {}

  void add(Rank rank, std::string_view text, Instant now);
  [[nodiscard]] Instant next_due() const {
    return fronts_.empty() ? Instant::max() : fronts_.begin()->first;
  }
  /// Returns a line that is due, with its ranks in ascending order.
  [[nodiscard]] std::optional<MergedLine> take_due(Instant now);

 private:
  /// Who holds a text.
  struct Holders {
    std::map<Rank, std::size_t> copies;
    std::set<Rank> at_front;
  };
  using Texts = std::map<std::string, Holders, std::less<>>;
  struct Held {
    Texts::iterator text;
    Instant due;
  };

  void note_front(Rank rank);
  /// `text`, or a line that must go first for more ranks to reach `text`.
  [[nodiscard]] Texts::iterator first_to_go(Texts::iterator text);

  std::size_t ranks_;
  Texts texts_;
  std::map<Rank, std::deque<Held>> queues_;
  std::set<std::pair<Instant, Rank>> fronts_;
  std::size_t held_bytes_ = 0;
};

}  // namespace trun
