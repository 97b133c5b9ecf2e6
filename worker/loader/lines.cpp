// Reads text and JSON Lines. No scan is needed: a block's first record follows its first line end.
#include <algorithm>

#include "base/text.hpp"
#include "worker/loader/file_names.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/text_start.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t not_found = std::string_view::npos;
constexpr std::string_view blanks = " \t\r\n";
// A first read looks this far for the end of a line. Each later one doubles the line so far.
constexpr std::uint64_t look_bytes_min = 64;
constexpr std::uint64_t look_bytes_max = 4096;
constexpr std::uint64_t memory_page_bytes = 4096;

/// Tells whether every string, object and array that `text` opens is closed, and no other.
bool is_balanced(std::string_view text) {
  std::int64_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size() && depth >= 0; ++at) {
    const char each = text[at];
    if (each == '"') {
      in_string = !in_string;
    } else if (in_string) {
      at += each == '\\' ? 1 : 0;
    } else if (each == '{' || each == '[') {
      ++depth;
    } else if (each == '}' || each == ']') {
      --depth;
    }
  }
  return depth == 0 && !in_string;
}

struct Line {
  std::uint64_t offset;
  std::string text;
};

/// Returns the last line that is not blank. A line over the limit comes back empty, and reading it
/// later reports the error.
Line last_line_of(const DataFile& file, std::uint64_t begin) {
  for (std::uint64_t bytes = look_bytes_max / 4; bytes <= record_bytes_max; bytes *= 2) {
    const std::uint64_t from = file.size() - std::min(bytes, file.size() - begin);
    const std::string tail = file.read(from, bytes);
    const std::size_t last = tail.find_last_not_of(blanks);
    const std::size_t line_end = last == not_found ? not_found : tail.rfind('\n', last);
    if (line_end != not_found || from == begin)
      return {from + line_end + 1, tail.substr(line_end + 1)};
  }
  return {};
}

[[noreturn]] void fail_as_document(const DataFile& file, std::uint64_t offset) {
  file.fail(offset,
            "it is one JSON document, or truncated, and not JSON Lines; write a record to a line, "
            "as with jq -c '.[]'");
}

[[noreturn]] void fail_as_cut_json(const DataFile& file, std::uint64_t offset) {
  file.fail(offset, "it is truncated inside its last JSON value; copy it again, or end the line");
}

[[noreturn]] void fail_as_long_line(const DataFile& file, std::uint64_t offset) {
  file.fail_as_too_large(offset, "check that the file has a record on each line");
}

/// Returns an empty record for a blank line.
std::string_view record_in_line(std::string_view line) {
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (line.empty() || line.front() > ' ') return line;
  return line.find_first_not_of(blanks) == not_found ? "" : line;
}

/// Plain text that was cut short looks whole, but JSON does not.
void check_json(const DataFile& file, std::uint64_t begin) {
  const std::string name = lowercase(file.name());
  if (name.ends_with(".json")) {
    const auto [offset, text] = last_line_of(file, begin);
    const bool is_one_array = offset == begin && trim(text).starts_with('[');
    if (is_balanced(text) && !is_one_array) return;
    fail_as_document(file, offset);
  }
  if (!name.ends_with(".jsonl") && !name.ends_with(".ndjson")) return;
  const std::string head = file.read(begin, 3);
  if (const auto line = trim(split(head, '\n').front());
      contains(head, "\n") && (line == "[" || line == "{")) {
    fail_as_document(file, begin);
  }
  if (head.empty() || file.read(file.size() - 1, 1) == "\n") return;
  if (const auto [offset, text] = last_line_of(file, begin); !is_balanced(text)) {
    fail_as_cut_json(file, offset);
  }
}

class LineStream final : public RecordStream {
 public:
  LineStream(ByteStream& bytes, std::uint64_t skipped_lines)
      : bytes_(bytes), is_json_(is_named_json(bytes.file().name())), checks_next_(is_json_) {
    skip_to_text(bytes, skipped_lines);
  }

  std::string_view next() override {
    while (true) {
      const std::string_view held = bytes_.held();
      const std::size_t line_end = held.find('\n');
      if (line_end == not_found && !bytes_.has_all()) {
        if (!bytes_.extend()) fail_as_long_line(bytes_.file(), bytes_.offset());
        continue;
      }
      if (held.empty()) return {};
      const std::string_view record = record_in_line(held.substr(0, line_end));
      if (record.size() > record_bytes_max) fail_as_long_line(bytes_.file(), bytes_.offset());
      if (!record.empty() && (checks_next_ || (is_json_ && line_end == not_found))) check(record);
      bytes_.consume(line_end == not_found ? held.size() : line_end + 1);
      if (!record.empty()) return record;
    }
  }

 private:
  /// The first line shows a JSON document, and a last line without an end may have been cut.
  void check(std::string_view record) {
    const DataFile& file = bytes_.file();
    if (!std::exchange(checks_next_, false)) {
      if (!is_balanced(record)) fail_as_cut_json(file, bytes_.offset());
      return;
    }
    const bool is_all = bytes_.has_all() && trim(bytes_.held().substr(record.size())).empty();
    const bool is_one_array =
        is_all && trim(record).starts_with('[') && unpacked_name(file.name()).ends_with(".json");
    if (is_one_array || !is_balanced(record)) fail_as_document(file, bytes_.offset());
  }

  ByteStream& bytes_;
  bool is_json_;
  bool checks_next_;
};

class Lines final : public Format {
 public:
  explicit Lines(std::uint64_t skipped_lines) : skipped_lines_(skipped_lines) {}

  [[nodiscard]] std::unique_ptr<RecordStream> stream(ByteStream& bytes) const override {
    return std::make_unique<LineStream>(bytes, skipped_lines_);
  }

  [[nodiscard]] FileSurvey survey(const DataFile& file,
                                  std::uint64_t /*block_bytes*/) const override {
    std::uint64_t begin = start_of_text(file, file.read(0, look_bytes_max));
    if (skipped_lines_ > 0) {
      ByteStream bytes(file);
      skip_to_text(bytes, skipped_lines_);
      begin = bytes.offset();
    }
    check_json(file, begin);
    return {.begin = begin, .end = file.size(), .digest = skipped_lines_};
  }

  std::string_view load(const BlockSource& source, Buffer& buffer) const override {
    const Block& block = source.block;
    const bool is_first = block.begin == source.survey.begin;
    const std::uint64_t from = block.begin - (is_first ? 0 : 1);
    // AMD's processors copy several times slower to a place in a page just after the source's.
    const std::size_t start = from % memory_page_bytes;
    buffer.resize(start);
    const std::size_t inside = block.end - from;
    const auto held = [&] { return buffer.view().substr(start); };
    source.file.append_to(buffer, from,
                          inside + std::clamp(inside / 16, look_bytes_min, look_bytes_max));

    const std::size_t first = is_first ? 0 : held().substr(0, inside - 1).find('\n') + 1;
    if (!is_first && first == 0) return {};
    const std::size_t last = held().substr(0, inside - 1).rfind('\n') + 1;
    std::size_t line_end = held().find('\n', inside - 1);
    const std::size_t enough = last + record_bytes_max + 2;
    while (line_end == not_found && from + held().size() < source.file.size() &&
           held().size() < enough) {
      const std::size_t searched = held().size();
      source.file.append_to(buffer, from + searched, std::min(searched - last, enough - searched));
      line_end = held().find('\n', searched);
    }
    buffer.resize(start + std::min(line_end, held().size()));
    if (held().size() - last > record_bytes_max + (held().ends_with('\r') ? 1 : 0)) {
      fail_as_long_line(source.file, from + last);
    }
    return held().substr(first);
  }

  void split(const BlockSource& /*source*/, std::string_view loaded,
             const RecordVisitor& visit) const override {
    while (!loaded.empty()) {
      const std::string_view line = loaded.substr(0, loaded.find('\n'));
      loaded.remove_prefix(std::min(line.size() + 1, loaded.size()));
      if (const std::string_view record = record_in_line(line); !record.empty()) visit(record);
    }
  }

 private:
  std::uint64_t skipped_lines_;
};

}  // namespace

std::unique_ptr<Format> make_lines_format(const LoaderSettings& settings) {
  return std::make_unique<Lines>(settings.skip_rows.value_or(0));
}

}  // namespace trun::loader
