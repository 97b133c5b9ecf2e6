#include "worker/loader/csv_dialect.hpp"

#include <algorithm>
#include <utility>

namespace trun::loader {
namespace {

std::size_t closing_quote(std::string_view text, std::size_t opening) {
  std::size_t at = text.find('"', opening + 1);
  while (at != CsvRow::none && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

CsvRow CsvDialect::first_row(std::string_view text) const {
  CsvRow row{text.find('\n')};
  if (!has_quotes) return row;
  for (std::size_t at = 0; (at = text.substr(0, row.line_end).find('"', at)) != CsvRow::none;
       ++at) {
    if (at > 0 && text[at - 1] != delimiter) continue;
    const std::size_t opening = std::exchange(at, closing_quote(text, at));
    if (at == CsvRow::none) return {.open_quote = opening};
    if (at < row.line_end) continue;
    row = {text.find('\n', at), true};
    const char next = at + 1 < text.size() ? text[at + 1] : '\n';
    if (next != delimiter && next != '\r' && next != '\n') return {row.line_end, true, opening};
  }
  return row;
}

std::string_view CsvDialect::record_in(std::string_view row) const {
  while (row.ends_with('\r')) row.remove_suffix(1);
  return row.find_first_not_of(delimiter == '\t' ? " " : " \t") == CsvRow::none ? "" : row;
}

std::size_t CsvDialect::fields_in(std::string_view record) const {
  std::size_t fields = 1;
  for (std::size_t at = 0; at < record.size(); ++at) {
    if (record[at] == delimiter) {
      ++fields;
    } else if (has_quotes && record[at] == '"' && (at == 0 || record[at - 1] == delimiter)) {
      at = std::min(closing_quote(record, at), record.size());
    }
  }
  return fields;
}

std::string_view CsvDialect::filled_part(std::string_view record) const {
  while (record.ends_with(delimiter) || record.ends_with(' ')) record.remove_suffix(1);
  return record;
}

std::string CsvDialect::unquoted_part(std::string_view text) const {
  std::string outside;
  bool quoted = false;
  for (const char each : text) {
    if (each == '\n' && !quoted) break;
    if (each == '"' && has_quotes) quoted = !quoted;
    if (!quoted) outside += each;
  }
  return outside;
}

}  // namespace trun::loader
