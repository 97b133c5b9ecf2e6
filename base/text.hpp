// Splits, parses and formats text.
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

/// Does what fmt::format does, but fmt's implementation is compiled only once. Debian has no static
/// libfmt.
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

/// Accepts digits only, with no sign, space or suffix.
[[nodiscard]] std::optional<std::uint64_t> parse_unsigned(std::string_view text);
/// Accepts digits with at most one point.
[[nodiscard]] std::optional<double> parse_decimal(std::string_view text);

/// Makes foreign text safe for one terminal line. The result has no escape sequence, control
/// character, change of direction or invalid UTF-8, and is cut with "..." past `bytes_max`.
[[nodiscard]] std::string printable(std::string_view text, std::size_t bytes_max = 200);
/// Does the same, and adds single quotes.
[[nodiscard]] std::string quote(std::string_view text);

/// Cuts printable text to that many characters, of which the last three are then dots.
[[nodiscard]] std::string clip(std::string_view text, std::size_t characters_max);

/// Tells whether the text is UTF-8 without control characters.
[[nodiscard]] bool is_plain_text(std::string_view text);

/// Returns the last line of `text` that is not blank, made printable.
[[nodiscard]] std::string last_line(std::string_view text);

/// Appends to `tail`, which keeps only its last `bytes_max`.
void keep_end(std::string& tail, std::string_view more, std::size_t bytes_max);

/// Returns a text like "1 rank" or "2 ranks".
[[nodiscard]] std::string count_of(std::uint64_t count, std::string_view noun);
/// Returns a text like "512 bytes", "4 MiB" or "1.5 GiB".
[[nodiscard]] std::string format_bytes(std::uint64_t bytes, int digits = 4);
/// Returns a text like "a, b, c and 5 more".
[[nodiscard]] std::string list_some(std::span<const std::string> names, std::size_t shown_max = 8);
/// Returns a text like "0,4-7". The numbers must ascend.
[[nodiscard]] std::string format_ranges(const std::vector<std::uint32_t>& numbers);
/// Does the same for numbers of another type, such as ranks.
template <class Numbers>
[[nodiscard]] std::string format_ranges(const Numbers& numbers) {
  return format_ranges(std::vector<std::uint32_t>(numbers.begin(), numbers.end()));
}
/// Lays out left-aligned columns, two spaces apart.
[[nodiscard]] std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// Returns the candidate fewest edits away, if it is close enough to be a typo.
[[nodiscard]] std::optional<std::string> nearest(std::string_view word,
                                                 std::span<const std::string> candidates);

}  // namespace trun
