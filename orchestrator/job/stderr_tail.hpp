// Reads the end of a rank's stderr for the error that ended it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "orchestrator/job/peer_errors.hpp"

namespace trun {

class StderrTail {
 public:
  explicit StderrTail(std::string_view text);

  [[nodiscard]] bool has_traceback() const { return has_traceback_; }
  /// Tells whether there is a traceback of an exception that no lost peer could have caused.
  [[nodiscard]] bool has_own_exception() const;
  [[nodiscard]] SecondaryFailure secondary() const;
  [[nodiscard]] bool mentions(std::string_view text) const;
  /// The lines are safe for a terminal. A traceback that is too long loses its middle, anything
  /// else its start.
  [[nodiscard]] std::vector<std::string> excerpt(std::size_t lines_max) const;

 private:
  std::vector<std::string> lines_;  ///< These begin with the traceback, if there is one.
  bool has_traceback_ = false;
};

}  // namespace trun
