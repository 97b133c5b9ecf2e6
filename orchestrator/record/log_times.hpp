// Reads the times that are saved beside an attempt's logs.
#pragma once

#include <fstream>

#include "transport/protocol/agent/output.hpp"

namespace trun {

class LogTimes {
 public:
  struct Entry {
    Rank rank{};
    std::uint64_t printed = 0;  ///< The rank's stream had this many bytes by then.
    std::uint64_t milliseconds = 0;
  };

  /// The file need not exist yet.
  LogTimes(const std::string& folder, Stream stream);

  /// Returns the same entry until `pop`, or nothing if no whole one follows yet. Throws Error for a
  /// file of a later version.
  [[nodiscard]] const std::optional<Entry>& peek();
  void pop() { next_.reset(); }

 private:
  std::string path_;
  std::ifstream file_;
  std::string line_;
  bool has_heading_ = false;
  std::optional<Entry> next_;
};

/// Returns the local time, as in "2031-05-04 13:02:01.250". With 0 it has dashes for digits.
[[nodiscard]] std::string format_timestamp(std::uint64_t milliseconds);

}  // namespace trun
