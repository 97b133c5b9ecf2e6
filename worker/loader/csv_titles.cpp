#include "worker/loader/csv_titles.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t sampled_rows_max = 40;

struct SampledRow {
  std::string_view text;
  std::size_t lines_before;
  std::size_t fields;
  std::size_t filled_fields;  ///< The count ends at the last field that is not empty.
};

std::vector<SampledRow> sample_rows(std::string_view text, const CsvDialect& dialect) {
  std::vector<SampledRow> rows;
  std::size_t lines = 0;
  for (std::size_t uncommented = 0; !text.empty() && uncommented < sampled_rows_max;) {
    const std::string_view row = text.substr(0, dialect.first_row(text).line_end);
    const std::string_view record = dialect.record_in(row);
    if (const std::string_view filled = dialect.filled_part(record); !filled.empty()) {
      rows.push_back({record, lines, dialect.fields_in(record), dialect.fields_in(filled)});
      if (!record.starts_with('#')) ++uncommented;
    }
    lines += 1 + static_cast<std::size_t>(std::ranges::count(row, '\n'));
    text.remove_prefix(std::min(row.size() + 1, text.size()));
  }
  return rows;
}

/// What the later rows of a sample have in common.
struct TableShape {
  std::size_t fields = 0;  ///< This is zero if they differ too much.
  std::size_t filled_fields = 0;
};

TableShape shape_of(std::span<const SampledRow> rows) {
  while (rows.size() > 2 && rows.front().text.starts_with('#')) rows = rows.subspan(1);
  rows = rows.subspan(rows.size() / 2);
  TableShape shape;
  for (const SampledRow& row : rows) {
    const auto alike = std::ranges::count(rows, row.fields, &SampledRow::fields);
    if (4 * static_cast<std::size_t>(alike) >= 3 * rows.size()) shape.fields = row.fields;
    shape.filled_fields = std::max(shape.filled_fields, row.filled_fields);
  }
  return shape;
}

/// A header may begin with #. It may also lack one field, because R gives the rows' names no title.
bool is_title(const SampledRow& row, const SampledRow& next, const TableShape& shape) {
  const bool is_prose = contains(row.text, ", ") && !contains(next.text, ", ");
  if (row.text.starts_with('#')) {
    if (next.text.starts_with('#') || is_prose) return true;
    if (shape.fields != 0 && row.fields != shape.fields) return true;
  }
  if (shape.fields == 0) return false;
  const bool lacks_one = row.fields + 1 == shape.fields;
  if (lacks_one && row.text.starts_with('"') && next.text.starts_with('"')) return false;
  if (row.filled_fields == 1 && shape.fields > 1 && shape.filled_fields > 1) return true;
  return row.fields + 1 < shape.fields || (lacks_one && is_prose);
}

std::size_t lines_above(std::string_view text, const CsvDialect& dialect) {
  const std::vector<SampledRow> rows = sample_rows(text, dialect);
  if (rows.size() < 3) return 0;
  const TableShape shape = shape_of(rows);
  for (std::size_t at = 0; at + 1 < rows.size(); ++at) {
    if (!is_title(rows[at], rows[at + 1], shape)) return rows[at].lines_before;
  }
  return 0;
}

}  // namespace

std::size_t lines_above_header(std::string_view text, CsvDialect dialect) {
  if (const std::size_t lines = lines_above(text, dialect); lines > 0) return lines;
  // The delimiter was guessed from the first row, which tells nothing if it is a title.
  const std::string first_row = dialect.unquoted_part(text);
  const bool may_be_title =
      !contains(first_row, {&dialect.delimiter, 1}) || contains(first_row, ", ");
  if (dialect.delimiter != ',' || !may_be_title) return 0;
  for (const char other : {';', '\t'}) {
    dialect.delimiter = other;
    if (const std::size_t lines = lines_above(text, dialect); lines > 0) return lines;
  }
  return 0;
}

}  // namespace trun::loader
