// Keeps the ranks' progress bars at the bottom of a terminal.
#pragma once

#include <map>
#include <span>
#include <utility>

#include "transport/protocol/agent/output.hpp"

namespace trun {

using Source = std::pair<Rank, Stream>;

/// For a destination that cannot redraw, cuts a line with many updates down to a few of them, with
/// the first and the last. Returns nothing for any other line.
[[nodiscard]] std::optional<std::string> thin_out_updates(std::string_view line);

/// The lines that ranks redraw with carriage returns, such as tqdm's. Each rank's are kept apart,
/// so that a terminal can show the latest of all of them.
class Bars {
 public:
  /// Tells whether these bytes begin a bar, or their source has one.
  [[nodiscard]] bool concerns(Source source, std::string_view bytes) const;
  /// Returns the lines that are now finished. Empty bytes end the source.
  [[nodiscard]] std::string take(Source source, std::string_view bytes);

  [[nodiscard]] std::vector<Source> sources() const;
  /// Returns the rows to draw, few enough for a small terminal.
  [[nodiscard]] std::vector<std::string> rows(
      std::span<const std::optional<std::string>> prefixes) const;

 private:
  struct Screen {
    std::vector<std::string> rows{""};  ///< Nested bars have several rows.
    std::size_t cursor = 0;
    bool at_start = false;

    void write(char letter);
    [[nodiscard]] std::string move_down();
  };

  std::map<Source, Screen> screens_;
};

}  // namespace trun
