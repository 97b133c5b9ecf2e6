#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trun {

/// SHA-256, in hexadecimal.
[[nodiscard]] std::string digest_of(std::string_view bytes);
/// Nothing, with errno set, if the file cannot be read.
[[nodiscard]] std::optional<std::string> digest_of_file(const std::string& path);

}  // namespace trun
