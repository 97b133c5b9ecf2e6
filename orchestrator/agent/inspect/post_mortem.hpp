// What a host can tell of a rank's failure.

#pragma once

#include <optional>
#include <string>

namespace trun {

/// Returns the traceback in the error file that PyTorch's `@record` writes, if there is one.
[[nodiscard]] std::optional<std::string> read_error_file(const std::string& path);

}  // namespace trun
