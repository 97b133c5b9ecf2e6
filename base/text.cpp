#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace trun {
namespace {

constexpr std::string_view whitespace = " \t\r\n";

/// Returns the length of the character that starts `text`, or 0 if that is a control character or
/// is not UTF-8. libtrun has this too, and so it can use no library.
std::size_t printable_length(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(byte(0)));
  if (length < 2 || length > 4 || text.size() < length) return 0;
  std::uint32_t code = byte(0) & (0x7fU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xc0) != 0x80) return 0;
    code = code << 6U | (byte(at) & 0x3fU);
  }
  // Lower codes are overlong forms, or the C1 controls.
  constexpr std::array<std::uint32_t, 5> lowest_code{0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < lowest_code[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

/// Tells whether the character breaks a line, or changes the direction of the text around it.
bool changes_layout(std::string_view character) {
  return character == "\xd8\x9c" ||                                       // U+061C
         character == "\xe2\x80\x8e" || character == "\xe2\x80\x8f" ||    // U+200E and U+200F
         (character >= "\xe2\x80\xa8" && character <= "\xe2\x80\xae") ||  // U+2028 to U+202E
         (character >= "\xe2\x81\xa6" && character <= "\xe2\x81\xa9");    // U+2066 to U+2069
}

/// Returns the length of the colour or cursor sequence that starts `text`, or 0.
std::size_t escape_length(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const std::size_t last = text.find_first_not_of("0123456789;?", 2);
  return last == std::string_view::npos ? text.size() : last + 1;
}

/// Counts a swap of two neighbours as one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector table(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& best = table[i][j];
      if (i == 0 || j == 0) {
        best = i + j;
        continue;
      }
      best = std::min({table[i - 1][j] + 1, table[i][j - 1] + 1,
                       table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = std::min(best, table[i - 2][j - 2] + 1);
      }
    }
  }
  return table.back().back();
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    words.push_back(text.substr(0, text.find_first_of(whitespace)));
  }
  return words;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

std::string_view trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(whitespace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(whitespace) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string to_hex(std::string_view bytes) {
  static constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    hex += digits[static_cast<unsigned char>(byte) / 16];
    hex += digits[static_cast<unsigned char>(byte) % 16];
  }
  return hex;
}

std::optional<std::string> from_hex(std::string_view hex) {
  if (hex.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (const char* pair = hex.data(); pair != hex.data() + hex.size(); pair += 2) {
    unsigned char byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<double> parse_decimal(std::string_view text) {
  if (text.find_first_not_of("0123456789.") != std::string_view::npos) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::string printable(std::string_view text, std::size_t bytes_max) {
  std::string safe;
  while (!text.empty()) {
    if (safe.size() >= bytes_max) return safe + "...";
    const std::size_t length = printable_length(text);
    if (length > 0) {
      const std::string_view character = text.substr(0, length);
      safe += length > 1 && changes_layout(character) ? "?" : character;
      text.remove_prefix(length);
    } else if (escape_length(text) > 0) {
      text.remove_prefix(escape_length(text));
    } else {
      safe += contains(whitespace, text.substr(0, 1)) ? ' ' : '?';
      text.remove_prefix(1);
    }
  }
  return safe;
}

std::string clip(std::string_view text, std::size_t characters_max) {
  constexpr std::string_view dots = "...";
  std::size_t end_before_dots = 0;
  std::size_t characters = 0;
  for (std::size_t at = 0; at < text.size(); ++characters) {
    if (characters == characters_max)
      return formatted("{}{}", text.substr(0, end_before_dots), dots);
    at += std::max<std::size_t>(printable_length(text.substr(at)), 1);
    if (characters + dots.size() < characters_max) end_before_dots = at;
  }
  return std::string(text);
}

bool is_plain_text(std::string_view text) {
  while (!text.empty() && printable_length(text) > 0) text.remove_prefix(printable_length(text));
  return text.empty();
}

std::string quote(std::string_view text) { return "'" + printable(text) + "'"; }

std::string last_line(std::string_view text) {
  text = trim(text);
  return printable(text.substr(text.find_last_of("\r\n") + 1));
}

void keep_end(std::string& tail, std::string_view more, std::size_t bytes_max) {
  tail += more.substr(more.size() - std::min(more.size(), bytes_max));
  tail.erase(0, tail.size() - std::min(tail.size(), bytes_max));
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(std::uint64_t bytes, int digits) {
  if (bytes < 1024) return count_of(bytes, "byte");
  static constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return formatted("{:.{}g} {}", value, value < 999.5 ? digits : 4, units[unit]);
}

std::string list_some(std::span<const std::string> names, std::size_t shown_max) {
  if (names.size() <= shown_max) return join(names, ", ");
  return formatted("{} and {} more", join(names.first(shown_max), ", "), names.size() - shown_max);
}

std::string format_ranges(const std::vector<std::uint32_t>& numbers) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(numbers[first])
                                 : formatted("{}-{}", numbers[first], numbers[last]));
  }
  return join(runs, ",");
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at < row.size(); ++at)
      widths[at] = std::max(widths[at], row[at].size());
  }
  std::string table;
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      table += row[at];
      table.append(widths[at] + 2 - row[at].size(), ' ');
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates) {
  constexpr std::size_t word_bytes_max = 256;
  if (word.size() > word_bytes_max) return std::nullopt;
  std::optional<std::string> best;
  std::size_t best_distance = std::clamp<std::size_t>(word.size() / 2, 1, 3) + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(lowercase(word), lowercase(candidate));
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace trun
