// The syntax of CSV: rows, fields and quotes.
#pragma once

#include <string>

namespace trun::loader {

/// The first row of some text.
struct CsvRow {
  static constexpr std::size_t none = std::string_view::npos;

  std::size_t line_end = none;
  bool spans_lines = false;
  /// This is the offset of a quote that opens a field, runs over lines or to the end, and does not
  /// close at a field's end.
  std::size_t open_quote = none;
};

struct CsvDialect {
  char delimiter = ',';
  /// As in Python's csv module, a quote is then special at the start of a field, and only there.
  bool has_quotes = true;

  [[nodiscard]] CsvRow first_row(std::string_view text) const;
  /// Returns an empty record for a blank line.
  [[nodiscard]] std::string_view record_in(std::string_view row) const;
  [[nodiscard]] std::size_t fields_in(std::string_view record) const;
  /// Returns the record without the empty fields at its end.
  [[nodiscard]] std::string_view filled_part(std::string_view record) const;
  /// Returns the first line's characters that are outside quotes.
  [[nodiscard]] std::string unquoted_part(std::string_view text) const;
};

}  // namespace trun::loader
