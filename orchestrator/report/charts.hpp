// Draws a report's pictures as SVG. All share one time axis.
#pragma once

#include "orchestrator/record/samples.hpp"

namespace trun {

/// Makes any text safe in an element or a quoted attribute.
[[nodiscard]] std::string escape_html(std::string_view text);

struct ReportedAttempt {
  std::uint32_t number = 0;
  WallTime began = 0;  ///< This is 0 if the record does not say.
  WallTime ended = 0;
  std::optional<Failure> failure{};
  bool is_running = false;
  Samples samples{};
};

class Charts {
 public:
  /// `attempts` must outlive this. The index of `rank_names` is the rank.
  Charts(const std::vector<ReportedAttempt>& attempts, std::vector<std::string> rank_names,
         WallTime began, WallTime ended);

  [[nodiscard]] std::string timeline() const;
  /// Returns a line for each of a few ranks, or a row of shades for each of many. It is empty if
  /// nothing was measured.
  [[nodiscard]] std::string measure(std::size_t index) const;

 private:
  [[nodiscard]] double x_of(WallTime time) const;
  /// Wraps a picture of this height, and puts the time axis under it.
  [[nodiscard]] std::string frame(const std::string& picture, double height,
                                  std::string_view title) const;
  [[nodiscard]] std::string lines(std::size_t index, double top) const;
  [[nodiscard]] std::string shades(std::size_t index, double top) const;

  const std::vector<ReportedAttempt>& attempts_;
  std::vector<std::string> rank_names_;
  WallTime began_;
  double length_;
};

}  // namespace trun
