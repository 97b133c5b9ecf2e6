// The file that `trun pool --results` names. It has a JSON line for each task.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "base/descriptor.hpp"

namespace trun {

/// How often each task has succeeded, since a line may be listed more than once.
using Successes = std::unordered_map<std::string, std::uint64_t>;

struct ResultsFile {
  Descriptor file;  ///< It is locked, and open for appending whole lines.
  Successes successes;
};

/// Drops a last line that a crash cut short. Throws UsageError, having changed nothing, if the file
/// is in use or holds anything but results.
[[nodiscard]] ResultsFile open_results(const std::string& path);

}  // namespace trun
