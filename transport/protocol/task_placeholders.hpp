// The words that stand for a task's line in the command of `trun pool --tasks`, as in GNU parallel.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trun {

/// Tells whether the word has {}, {.}, {/}, {//} or {/.}.
[[nodiscard]] bool uses_line(std::string_view word);
/// Tells whether it has one of those, or {#}. The shell's ${#} does not count.
[[nodiscard]] bool has_placeholder(std::string_view word);
/// What comes from the line is not searched for placeholders again.
[[nodiscard]] std::string fill_placeholders(std::string_view word, std::string_view line,
                                            std::uint64_t number);

}  // namespace trun
