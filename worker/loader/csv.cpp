// CSV. A quoted field may hold line ends, so only a scan from the start can tell where records are.
#include <algorithm>

#include "transport/text.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/hash.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::size_t scan_bytes = std::size_t{256} << 10;

/// The first row of some text.
struct Row {
  std::size_t line_end = none;
  /// A quote that opens a field, runs over lines or to the end, and does not close at a field's
  /// end.
  std::size_t open_quote = none;
};

std::size_t closing_quote(std::string_view text, std::size_t opening) {
  std::size_t at = text.find('"', opening + 1);
  while (at != none && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

/// As in Python's csv module, a quote is special only at the start of a field.
Row first_row(std::string_view text, char delimiter) {
  std::size_t line_end = text.find('\n');
  for (std::size_t at = 0; (at = text.substr(0, line_end).find('"', at)) != none; ++at) {
    if (at > 0 && text[at - 1] != delimiter) continue;
    const std::size_t opening = std::exchange(at, closing_quote(text, at));
    if (at == none) return {.open_quote = opening};
    if (at < line_end) continue;
    line_end = text.find('\n', at);
    const char next = at + 1 < text.size() ? text[at + 1] : '\n';
    if (next != delimiter && next != '\r' && next != '\n') return {line_end, opening};
  }
  return {line_end};
}

/// Empty for a blank line.
std::string_view record_in(std::string_view row, char delimiter) {
  while (row.ends_with('\r')) row.remove_suffix(1);
  return row.find_first_not_of(delimiter == '\t' ? " " : " \t") == none ? "" : row;
}

/// The first line's characters that are outside quotes.
std::string unquoted_part(std::string_view text) {
  std::string outside;
  bool quoted = false;
  for (const char each : text) {
    if (each == '\n' && !quoted) break;
    if (each == '"') quoted = !quoted;
    if (!quoted) outside += each;
  }
  return outside;
}

/// The one that the header has most of.
char delimiter_of(const DataFile& file, std::string_view text) {
  if (lowercase(file.name()).ends_with(".tsv")) return '\t';
  const std::string header =
      unquoted_part(text.substr(std::min(text.find_first_not_of(" \r\n"), text.size())));
  return std::ranges::max({',', ';', '\t', '|'}, {},
                          [&](char each) { return std::ranges::count(header, each); });
}

/// One pass over a file, in a window that holds at least one whole row.
class Scan {
 public:
  Scan(const DataFile& file, std::uint64_t block_bytes)
      : file_(file), block_bytes_(block_bytes), offset_(start_of_text(file)) {}

  Survey run() && {
    refill();
    survey_.delimiter = delimiter_of(file_, rest_);
    while (offset_ < file_.size()) {
      const Row row = first_row(rest_, survey_.delimiter);
      if (row.line_end == none && offset_ + rest_.size() < file_.size()) {
        refill();
        continue;
      }
      if (row.open_quote != none) {
        file_.fail(offset_ + row.open_quote,
                   "the quote that opens here does not close at the end of a field, so the file "
                   "is truncated or the quote is stray; mend it, or set format to lines");
      }
      take(rest_.substr(0, row.line_end), row.line_end != none);
    }
    return std::move(survey_);
  }

 private:
  void refill() {
    const std::size_t kept = rest_.size();
    if (kept > record_bytes_max + 1) fail_as_too_large();
    if (kept > 0) std::memmove(window_.data(), rest_.begin(), kept);
    window_.resize(kept);
    file_.append_to(window_, offset_ + kept,
                    std::min(std::max(kept, scan_bytes), record_bytes_max + 2 - kept));
    rest_ = window_.view();
  }

  void take(std::string_view row, bool has_line_end) {
    const std::string_view record = record_in(row, survey_.delimiter);
    if (record.size() > record_bytes_max) fail_as_too_large();
    if (!record.empty() && survey_.header.empty()) {
      take_header(record);
    } else if (!record.empty()) {
      if (survey_.scanned.empty()) usual_fields_ = std::min(usual_fields_, fields_in(record));
      if (!has_line_end && fields_in(record) < usual_fields_) {
        file_.fail(offset_,
                   "it is truncated: its last row has too few fields and no line end; copy it "
                   "again, or end the line");
      }
      survey_.add_record(offset_, offset_ + row.size(), block_bytes_);
      survey_.digest = combine(survey_.digest, digest_of(record));
    }
    const std::size_t used = row.size() + (has_line_end ? 1 : 0);
    rest_.remove_prefix(used);
    offset_ += used;
  }

  void take_header(std::string_view record) {
    if (record.size() > header_bytes_max) {
      file_.fail(offset_, formatted("its header is larger than the limit of {}; check its quotes",
                                    format_bytes(header_bytes_max)));
    }
    if (contains(unquoted_part(record), "\r")) {
      fail_for_bare_return(file_, offset_ + record.find('\r'));
    }
    if (record.size() == 5 && record.starts_with("sep=")) {  // A spreadsheet's note to itself.
      survey_.delimiter = record.back();
      return;
    }
    survey_.header = record;
    usual_fields_ = fields_in(record);
  }

  [[nodiscard]] std::size_t fields_in(std::string_view record) const {
    std::size_t fields = 1;
    for (std::size_t at = 0; at < record.size(); ++at) {
      if (record[at] == survey_.delimiter) {
        ++fields;
      } else if (record[at] == '"' && (at == 0 || record[at - 1] == survey_.delimiter)) {
        at = std::min(closing_quote(record, at), record.size());
      }
    }
    return fields;
  }

  [[noreturn]] void fail_as_too_large() const {
    file_.fail_as_too_large(offset_, "look there for a quote that is not closed");
  }

  const DataFile& file_;
  std::uint64_t block_bytes_;
  std::uint64_t offset_;  ///< Of `rest_`, in the file.
  Buffer window_;
  std::string_view rest_;
  Survey survey_;
  std::size_t usual_fields_ = 0;  ///< The lesser of the header's and the first record's.
};

class Csv final : public Format {
 public:
  [[nodiscard]] Survey survey(const DataFile& file, std::uint64_t block_bytes) const override {
    return Scan(file, block_bytes).run();
  }

  void split(const Source& source, std::string_view loaded, const Visit& visit) const override {
    const char delimiter = source.survey.delimiter;
    while (!loaded.empty()) {
      const std::string_view row = loaded.substr(0, first_row(loaded, delimiter).line_end);
      loaded.remove_prefix(std::min(row.size() + 1, loaded.size()));
      if (const std::string_view record = record_in(row, delimiter); !record.empty()) visit(record);
    }
  }
};

}  // namespace

std::unique_ptr<Format> make_csv_format() { return std::make_unique<Csv>(); }

}  // namespace trun::loader
