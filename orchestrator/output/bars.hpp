#pragma once

#include <map>
#include <span>
#include <utility>

#include "transport/agent_messages.hpp"

namespace trun {

using Source = std::pair<Rank, Stream>;

/// The lines that ranks redraw with carriage returns, such as tqdm's. Each rank's are kept apart,
/// so that a terminal can show the latest of all of them.
class Bars {
 public:
  /// Whether these bytes begin a bar, or their source has one.
  [[nodiscard]] bool concerns(Source source, std::string_view bytes) const;
  /// Returns the lines that are now finished. Empty bytes end the source.
  [[nodiscard]] std::string take(Source source, std::string_view bytes);

  [[nodiscard]] std::vector<Source> sources() const;
  /// What to draw: few enough for a small terminal.
  [[nodiscard]] std::vector<std::string> rows(
      std::span<const std::optional<std::string>> prefixes) const;

 private:
  struct Screen {
    std::vector<std::string> rows{""};  ///< More than one for nested bars.
    std::size_t cursor = 0;
    bool at_start = false;

    void write(char letter);
    [[nodiscard]] std::string move_down();
  };

  std::map<Source, Screen> screens_;
};

}  // namespace trun
