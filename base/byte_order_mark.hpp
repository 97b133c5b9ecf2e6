// The mark that some editors put before UTF-8 text.
#pragma once

#include <string_view>

namespace trun {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

[[nodiscard]] inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

}  // namespace trun
