// Printing for commands that run no job.
#pragma once

#include <string_view>

namespace trun {

/// Throws Error if stdout cannot be written; one that its reader has closed is no error.
void print(std::string_view text);
/// Prints on stderr, as trun's own words.
void print_note(std::string_view text);

}  // namespace trun
