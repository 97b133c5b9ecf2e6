// Turns a host file's bytes into text.
#pragma once

#include <string>
#include <string_view>

namespace trun {

/// A text file as any editor may have saved it, as UTF-8 with plain newlines and no byte order
/// mark.
[[nodiscard]] std::string plain_text(std::string_view bytes);

}  // namespace trun
