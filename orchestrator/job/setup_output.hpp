// How a setup command's output is shown.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trun {

/// Returns the lines that are worth showing, each with the host's name before it.
[[nodiscard]] std::vector<std::string> shown_setup_lines(std::string_view host,
                                                         std::string_view lines);

}  // namespace trun
