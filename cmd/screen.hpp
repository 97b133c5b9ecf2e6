// The output of a command's --watch.
#pragma once

#include <string>

namespace trun {

/// On a terminal, the result draws over the last screen, so that nothing flickers.
[[nodiscard]] std::string as_screen(std::string_view text);

}  // namespace trun
