#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trun {

/// What a failed rank's error says of other ranks. Each is a weaker claim to be the cause.
enum class Echo : std::uint8_t {
  none,
  connection,   ///< Some connection broke; it may have led anywhere.
  peer_gone,    ///< Gloo, NCCL, MPI or trun lost another rank.
  peer_silent,  ///< One of them gave up waiting for another rank.
};

/// The end of a rank's stderr, read for the error that ended it.
class LastWords {
 public:
  explicit LastWords(std::string_view text);

  [[nodiscard]] bool has_traceback() const { return has_traceback_; }
  [[nodiscard]] Echo echo() const;
  /// Safe for a terminal. A traceback that is too long loses its middle, anything else its start.
  [[nodiscard]] std::vector<std::string> excerpt(std::size_t lines_max) const;

 private:
  std::vector<std::string> lines_;  ///< From the start of the traceback, if there is one.
  bool has_traceback_ = false;
};

}  // namespace trun
