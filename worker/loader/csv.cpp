// Reads CSV. A quoted field may hold line ends, so only a scan from the start can tell where
// records are.
#include <algorithm>

#include "base/text.hpp"
#include "worker/loader/csv_titles.hpp"
#include "worker/loader/file_names.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/hash.hpp"
#include "worker/loader/text_start.hpp"

namespace trun::loader {
namespace {

/// Returns the delimiter that occurs most often in the header.
char delimiter_of(const DataFile& file, std::string_view text, const CsvDialect& dialect) {
  if (unpacked_name(file.name()).ends_with(".tsv")) return '\t';
  const std::string header =
      dialect.unquoted_part(text.substr(std::min(text.find_first_not_of(" \r\n"), text.size())));
  return std::ranges::max({',', ';', '\t', '|'}, {},
                          [&](char each) { return std::ranges::count(header, each); });
}

/// One pass over a file, which checks each row.
class CsvStream final : public RecordStream {
 public:
  CsvStream(ByteStream& bytes, const LoaderSettings& settings, Rules rules)
      : bytes_(bytes),
        settings_(settings),
        rules_(rules),
        dialect_{.has_quotes = settings.quoting != TRUN_QUOTING_OFF},
        next_line_(settings.skip_rows.value_or(0) + 1) {
    skip_to_text(bytes, settings.skip_rows.value_or(0));
    dialect_.delimiter = delimiter_of(bytes.file(), bytes.held(), dialect_);
    while (header_.empty()) {
      const std::string_view record = next_row();
      if (record.empty()) break;
      take_header(record);
    }
  }

  std::string_view next() override {
    const std::string_view record = next_row();
    if (record.empty()) return record;
    if (std::exchange(is_before_records_, false))
      usual_fields_ = std::min(usual_fields_, dialect_.fields_in(record));
    if (row_.line_end == CsvRow::none && dialect_.fields_in(record) < usual_fields_) {
      fail(
          "it is truncated: its last row has too few fields and no line end; copy it again, or "
          "end the line");
    }
    if (row_.spans_lines && rules_ == Rules::current && settings_.quoting == TRUN_QUOTING_AUTO)
      refuse_merged_rows(record);
    return record;
  }

  [[nodiscard]] std::string header() const override { return header_; }
  [[nodiscard]] char delimiter() const { return dialect_.delimiter; }
  [[nodiscard]] bool has_dropped_rows() const { return has_dropped_rows_; }
  /// These two tell where the latest row lies in the file.
  [[nodiscard]] std::uint64_t row_begin() const { return row_begin_; }
  [[nodiscard]] std::uint64_t row_end() const { return row_end_; }

 private:
  std::string_view next_row() {
    while (true) {
      const std::string_view held = bytes_.held();
      row_begin_ = bytes_.offset();
      row_ = dialect_.first_row(held);
      if (row_.line_end == CsvRow::none && !bytes_.has_all()) {
        if (!bytes_.extend()) fail_as_too_large();
        continue;
      }
      if (held.empty()) return {};
      line_ = next_line_;
      if (row_.open_quote != CsvRow::none) fail_for_open_quote(held);
      const std::string_view row = held.substr(0, row_.line_end);
      next_line_ += 1 + (row_.spans_lines ? line_ends_in(row) : 0);
      row_end_ = row_begin_ + row.size();
      bytes_.consume(std::min(row.size() + 1, held.size()));

      const std::string_view record = dialect_.record_in(row);
      if (record.size() > record_bytes_max) fail_as_too_large();
      if (record.empty()) continue;
      if (rules_ == Rules::first || !dialect_.filled_part(record).empty()) return record;
      has_dropped_rows_ = true;
    }
  }

  void take_header(std::string_view record) {
    if (record.size() > header_bytes_max) {
      fail(formatted("its header is larger than the limit of {}; check its quotes",
                     format_bytes(header_bytes_max)));
    }
    if (contains(dialect_.unquoted_part(record), "\r")) {
      fail_for_bare_return(bytes_.file(), row_begin_ + record.find('\r'));
    }
    if (record.size() == 5 && record.starts_with("sep=")) {  // Spreadsheets write such a line.
      dialect_.delimiter = record.back();
      return;
    }
    header_ = record;
    usual_fields_ = dialect_.fields_in(record);
    if (rules_ == Rules::first || settings_.skip_rows) return;
    if (const std::size_t lines =
            lines_above_header({record.begin(), bytes_.held().end()}, dialect_)) {
      fail(
          formatted("line {}, {}, seems to be a title or a comment, and line {} the header; pass "
                    "skip_rows={}, or skip_rows={} if line {} is the header",
                    line_, quote(record), line_ + lines, line_ + lines - 1, line_ - 1, line_));
    }
  }

  /// Refuses a row whose first and last lines would each be a whole row if quotes were only text.
  /// Commas are common inside quotes, so there the row must also have the wrong number of fields.
  void refuse_merged_rows(std::string_view record) const {
    const CsvDialect plain{dialect_.delimiter, false};
    if (plain.fields_in(record.substr(0, record.find('\n'))) < usual_fields_ ||
        plain.fields_in(record.substr(record.rfind('\n') + 1)) < usual_fields_)
      return;
    if (dialect_.delimiter != '\t' && dialect_.fields_in(record) == usual_fields_) return;
    fail(
        formatted("a quote on line {} joins it with the lines up to {}, which look like rows of "
                  "their own; pass quoting=False if quotes are only text, or quoting=True",
                  line_, next_line_ - 1));
  }

  static std::uint64_t line_ends_in(std::string_view text) {
    return static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
  }

  [[noreturn]] void fail(std::string_view problem) const {
    bytes_.file().fail(row_begin_, problem);
  }

  [[noreturn]] void fail_for_open_quote(std::string_view held) const {
    bytes_.file().fail(
        row_begin_ + row_.open_quote,
        formatted(
            "the quote that opens on line {} does not close at the end of a field, so the "
            "file is truncated or the quote is stray; pass quoting=False if quotes are only text",
            line_ + line_ends_in(held.substr(0, row_.open_quote))));
  }

  [[noreturn]] void fail_as_too_large() const {
    bytes_.file().fail_as_too_large(
        row_begin_, formatted("look on line {} for a quote that is not closed, and pass "
                              "quoting=False if quotes are only text",
                              next_line_));
  }

  ByteStream& bytes_;
  const LoaderSettings& settings_;
  Rules rules_;
  CsvDialect dialect_;
  std::string header_;
  std::size_t usual_fields_ = 0;  ///< This is the lesser of the header's and the first record's.
  bool is_before_records_ = true;
  bool has_dropped_rows_ = false;

  CsvRow row_;
  std::uint64_t row_begin_ = 0;
  std::uint64_t row_end_ = 0;
  std::uint64_t line_ = 0;
  std::uint64_t next_line_;
};

class Csv final : public Format {
 public:
  Csv(const LoaderSettings& settings, Rules rules) : settings_(settings), rules_(rules) {}

  [[nodiscard]] FileSurvey survey(const DataFile& file, std::uint64_t block_bytes) const override {
    ByteStream bytes(file);
    CsvStream rows(bytes, settings_, rules_);
    FileSurvey survey{.header = rows.header(), .delimiter = rows.delimiter()};
    for (std::string_view record = rows.next(); !record.empty(); record = rows.next()) {
      survey.add_record(rows.row_begin(), rows.row_end(), block_bytes);
      survey.digest = combine(survey.digest, digest_of(record));
    }
    survey.differs_from_first_rules = rows.has_dropped_rows();
    return survey;
  }

  void split(const BlockSource& source, std::string_view loaded,
             const RecordVisitor& visit) const override {
    const CsvDialect dialect{source.survey.delimiter, settings_.quoting != TRUN_QUOTING_OFF};
    while (!loaded.empty()) {
      const std::string_view row = loaded.substr(0, dialect.first_row(loaded).line_end);
      loaded.remove_prefix(std::min(row.size() + 1, loaded.size()));
      const std::string_view record = dialect.record_in(row);
      if (!(rules_ == Rules::first ? record : dialect.filled_part(record)).empty()) visit(record);
    }
  }

  [[nodiscard]] std::unique_ptr<RecordStream> stream(ByteStream& bytes) const override {
    return std::make_unique<CsvStream>(bytes, settings_, rules_);
  }

 private:
  const LoaderSettings& settings_;
  Rules rules_;
};

}  // namespace

std::unique_ptr<Format> make_csv_format(const LoaderSettings& settings, Rules rules) {
  return std::make_unique<Csv>(settings, rules);
}

}  // namespace trun::loader
