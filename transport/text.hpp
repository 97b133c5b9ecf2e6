#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trun {

[[nodiscard]] std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, with fmt's implementation compiled once: Debian has no static libfmt.
template <class... Args>
[[nodiscard]] std::string formatted(fmt::format_string<const Args&...> pattern,
                                    const Args&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

/// Keeps empty pieces, so "" gives one piece.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);
[[nodiscard]] std::vector<std::string_view> split_words(std::string_view text);
[[nodiscard]] std::string join(std::span<const std::string> pieces, std::string_view separator);
[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string lowercase(std::string_view text);
[[nodiscard]] std::string to_hex(std::string_view bytes);
[[nodiscard]] std::optional<std::string> from_hex(std::string_view hex);

[[nodiscard]] inline bool contains(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

/// Digits only: no sign, space or suffix.
[[nodiscard]] std::optional<std::uint64_t> parse_unsigned(std::string_view text);
/// Digits with at most one point.
[[nodiscard]] std::optional<double> parse_decimal(std::string_view text);

/// Foreign text made safe for one terminal line: no escape sequence, control character or invalid
/// UTF-8, and cut with "..." past `bytes_max`.
[[nodiscard]] std::string printable(std::string_view text, std::size_t bytes_max = 200);
/// The same in single quotes.
[[nodiscard]] std::string quote(std::string_view text);

/// The last line of `text` that is not blank, made printable.
[[nodiscard]] std::string last_line(std::string_view text);

/// Appends to `tail`, which keeps only its last `bytes_max`.
void keep_end(std::string& tail, std::string_view more, std::size_t bytes_max);

/// "1 rank", "2 ranks".
[[nodiscard]] std::string count_of(std::uint64_t count, std::string_view noun);
/// "512 bytes", "4 MiB", "1.5 GiB".
[[nodiscard]] std::string format_bytes(std::uint64_t bytes);
/// "a, b, c and 5 more".
[[nodiscard]] std::string list_some(std::span<const std::string> names, std::size_t shown_max = 8);
/// "0,4-7" from ascending numbers.
[[nodiscard]] std::string format_ranges(std::span<const std::uint32_t> numbers);
/// Left-aligned columns, two spaces apart.
[[nodiscard]] std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// The candidate fewest edits away, if it is close enough to be a typo.
[[nodiscard]] std::optional<std::string> nearest(std::string_view word,
                                                 std::span<const std::string> candidates);

}  // namespace trun
