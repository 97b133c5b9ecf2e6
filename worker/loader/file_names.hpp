// What a file's name says of its content.
#pragma once

#include <string>

#include "worker/include/trun/loader.h"

namespace trun::loader {

/// Returns the name in lower case, as it would be once the file were unpacked.
[[nodiscard]] std::string unpacked_name(std::string_view name);
[[nodiscard]] bool is_named_compressed(std::string_view name);
/// Returns TRUN_FORMAT_AUTO for a name that tells nothing.
[[nodiscard]] trun_format format_of_name(std::string_view name);
[[nodiscard]] bool is_named_json(std::string_view name);
/// Returns a text like ".txt .csv".
[[nodiscard]] std::string known_endings();

}  // namespace trun::loader
