// Text and JSON Lines. No scan is needed: a block's first record follows its first line end.
#include <algorithm>

#include "transport/text.hpp"
#include "worker/loader/format.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view blanks = " \t\r\n";
// How far a first read looks for the end of a line. Later ones double the line so far.
constexpr std::uint64_t look_bytes_min = 64;
constexpr std::uint64_t look_bytes_max = 4096;
constexpr std::uint64_t memory_page_bytes = 4096;

/// Whether every string, object and array that `text` opens is closed, and no other.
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

/// The last that is not blank. Empty if it is over the limit, which reading it will report.
Line last_line_of(const DataFile& file, std::uint64_t begin) {
  for (std::uint64_t bytes = look_bytes_max / 4; bytes <= record_bytes_max; bytes *= 2) {
    const std::uint64_t from = file.size() - std::min(bytes, file.size() - begin);
    const std::string tail = file.read(from, bytes);
    const std::size_t last = tail.find_last_not_of(blanks);
    const std::size_t line_end = last == none ? none : tail.rfind('\n', last);
    if (line_end != none || from == begin) return {from + line_end + 1, tail.substr(line_end + 1)};
  }
  return {};
}

[[noreturn]] void fail_as_document(const DataFile& file, std::uint64_t offset) {
  file.fail(offset,
            "it is one JSON document, or truncated, and not JSON Lines; write a record to a line, "
            "as with jq -c '.[]'");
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
    file.fail(offset, "it is truncated inside its last JSON value; copy it again, or end the line");
  }
}

class Lines final : public Format {
 public:
  [[nodiscard]] Survey survey(const DataFile& file, std::uint64_t /*block_bytes*/) const override {
    const std::uint64_t begin = start_of_text(file);
    check_json(file, begin);
    return {.begin = begin, .end = file.size()};
  }

  std::string_view load(const Source& source, Buffer& buffer) const override {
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
    while (line_end == none && from + held().size() < source.file.size() &&
           held().size() < enough) {
      const std::size_t searched = held().size();
      source.file.append_to(buffer, from + searched, std::min(searched - last, enough - searched));
      line_end = held().find('\n', searched);
    }
    buffer.resize(start + std::min(line_end, held().size()));
    if (held().size() - last > record_bytes_max + (held().ends_with('\r') ? 1 : 0)) {
      source.file.fail_as_too_large(from + last, "check that the file has a record on each line");
    }
    return held().substr(first);
  }

  void split(const Source& /*source*/, std::string_view loaded, const Visit& visit) const override {
    while (!loaded.empty()) {
      std::string_view line = loaded.substr(0, loaded.find('\n'));
      loaded.remove_prefix(std::min(line.size() + 1, loaded.size()));
      while (line.ends_with('\r')) line.remove_suffix(1);
      if (line.empty()) continue;
      if (line.front() > ' ' || line.find_first_not_of(blanks) != none) visit(line);
    }
  }
};

}  // namespace

std::unique_ptr<Format> make_lines_format() { return std::make_unique<Lines>(); }

}  // namespace trun::loader
