#pragma once

#include <string_view>

namespace trun {

/// Throws Error if stdout cannot be written; one that its reader has closed is no error.
void print(std::string_view text);
/// On stderr, as trun's own words.
void print_note(std::string_view text);

}  // namespace trun
