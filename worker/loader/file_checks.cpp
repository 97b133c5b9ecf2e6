#include "worker/loader/file_checks.hpp"

#include <algorithm>
#include <array>

#include "base/byte_order_mark.hpp"
#include "base/text.hpp"
#include "worker/loader/file_names.hpp"
#include "worker/loader/format.hpp"

namespace trun::loader {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t head_bytes = 4096;
constexpr std::size_t server_answer_bytes_max = 512;
constexpr std::string_view download_again =
    "download it again, and check the address and the login";

constexpr auto server_phrases = std::to_array<std::string_view>(
    {"not found", "unauthorized", "forbidden", "access denied", "invalid username or password",
     "invalid credentials", "is restricted", "redirecting to", "moved permanently", "bad gateway",
     "bad request", "service unavailable", "internal server error", "too many requests"});

/// Returns the program that made a file with this start, if the loader cannot unpack it.
std::string_view other_compressor_of(std::string_view head) {
  if (head.starts_with("\xfd\x37zXZ\0"sv)) return "xz";
  if (head.starts_with("\x04\x22\x4d\x18")) return "lz4";
  if (head.starts_with("PK\x03\x04")) return "zip";
  if (head.starts_with("BZh") && head.size() >= 10 && head.substr(4, 6) == "1AY&SY") return "bzip2";
  return "";
}

trun_format binary_format_of(std::string_view head) {
  if (head.starts_with("PAR1\x15")) return TRUN_FORMAT_PARQUET;
  if (head.starts_with("\x93NUMPY")) return TRUN_FORMAT_NPY;
  if (head.size() >= 512 && head.substr(257, 5) == "ustar" && contains(head, "\0"sv))
    return TRUN_FORMAT_TAR;
  return TRUN_FORMAT_AUTO;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view each) { return text.starts_with(each); });
}

/// `text` is a whole file in lower case.
bool is_server_answer(std::string_view text) {
  if (text.size() > server_answer_bytes_max || contains(text, "\n")) return false;
  if (starts_with_any(text, {R"({"error":")", R"({"error": ")", R"({"error":{)"})) return true;
  if (text.starts_with('{') && !starts_with_any(text, {R"({"message")", R"({"detail")"}))
    return false;
  return std::ranges::any_of(server_phrases,
                             [&](std::string_view phrase) { return contains(text, phrase); });
}

/// Plain text may hold a page on each line.
bool is_web_page(std::string_view text, bool is_plain_text) {
  if (text.starts_with("<?xml")) return !is_plain_text || contains(text, "<error>");
  if (!starts_with_any(text, {"<!doctype html", "<html", "<head>"})) return false;
  const std::string_view first_line = text.substr(0, text.find('\n'));
  if (first_line.size() == text.size()) return !is_plain_text || text.ends_with("</html>");
  return !is_plain_text || !contains(first_line, "</html>");
}

void refuse_pointer(const DataFile& file, std::string_view head) {
  if (head.starts_with("version https://git-lfs.")) {
    file.fail(0, "it is a Git LFS pointer, not the data; run git lfs pull");
  }
  if (head.starts_with("/annex/objects/")) {
    file.fail(0, "it is a git-annex pointer, not the data; run git annex get");
  }
}

void refuse_failed_transfer(const DataFile& file, std::string_view head, bool is_plain_text) {
  const std::string text = lowercase(trim(without_byte_order_mark(head)));
  const std::string_view or_lines = is_plain_text ? ", or set format to lines" : "";
  if (is_web_page(text, is_plain_text)) {
    file.fail(0, formatted("it is an {} page, not the data; {}{}",
                           text.starts_with("<?xml") ? "XML" : "HTML", download_again, or_lines));
  }
  const bool is_whole = head.size() < head_bytes;
  if ((is_whole && is_server_answer(text)) ||
      (!is_plain_text && starts_with_any(head, {"HTTP/1.", "HTTP/2 "}))) {
    file.fail(0, formatted("it holds a server's answer, {}, and not the data; {}{}",
                           quote(trim(split(head, '\n').front())), download_again, or_lines));
  }
  if (is_plain_text) return;
  if (is_whole && head.starts_with("../") && !contains(head, "\n")) {
    file.fail(0, formatted("it is a link to {} that was saved as text; copy that file instead",
                           quote(head)));
  }
  if (head.starts_with("<<<<<<< ") ||
      (is_named_json(file.name()) && contains(head, "\n<<<<<<< "))) {
    file.fail(head.find("<<<<<<< "), "it has the marks of a merge conflict; resolve that");
  }
}

/// Lines that programs skip as comments pass too.
void refuse_unless_json(const DataFile& file, std::string_view head) {
  const std::string_view text = trim(without_byte_order_mark(head));
  const bool is_for_the_format_to_refuse = contains(head, "\0"sv);
  if (text.empty() || is_for_the_format_to_refuse ||
      contains("{[\"-0123456789#/", text.substr(0, 1)) ||
      starts_with_any(text, {"true", "false", "null"}))
    return;
  file.fail(0, formatted("it begins with {}, which is not JSON; check the file, or set its format",
                         quote(trim(split(text, '\n').front()))));
}

void check_content(const DataFile& file, std::string_view head, const LoaderSettings& settings) {
  refuse_pointer(file, head);
  if (settings.format == TRUN_FORMAT_LINES) return;
  const trun_format format = format_of(file.name(), settings);
  const bool is_json = format == TRUN_FORMAT_LINES && is_named_json(file.name());
  refuse_failed_transfer(file, head, format == TRUN_FORMAT_LINES && !is_json);
  const trun_format found = binary_format_of(head);
  if (found != TRUN_FORMAT_AUTO && found != format &&
      (found != TRUN_FORMAT_NPY || format != TRUN_FORMAT_TOKENS)) {
    file.fail(
        0, formatted("it holds {0} data; rename it, or set format to {0}", format_names.at(found)));
  }
  if (is_json && !settings.skip_rows) refuse_unless_json(file, head);
  if (settings.format == TRUN_FORMAT_AUTO && format_of_name(file.name()) == TRUN_FORMAT_AUTO &&
      !head.starts_with("PAR1")) {
    file.fail(0, formatted("its format is unknown, as its name ends in none of {}; narrow the "
                           "pattern, or set format to lines, csv, npy, tar, parquet or tokens",
                           known_endings()));
  }
}

}  // namespace

trun_format format_of(std::string_view name, const LoaderSettings& settings) {
  if (settings.format != TRUN_FORMAT_AUTO) return settings.format;
  const trun_format named = format_of_name(name);
  return named == TRUN_FORMAT_AUTO ? TRUN_FORMAT_PARQUET : named;
}

bool require_readable(const DataFile& file, const LoaderSettings& settings) {
  const std::string head = file.read(0, head_bytes);
  if (const std::string_view tool = other_compressor_of(head); !tool.empty()) {
    file.fail(0, formatted("it is compressed with {}, and only gzip and zstd are read; unpack it, "
                           "and name the unpacked file",
                           tool));
  }
  const bool goes_by_name = settings.format == TRUN_FORMAT_AUTO;
  const Compression compression = compression_of(head);
  if (compression == Compression::none) {
    check_content(file, head, settings);
    if (is_named_compressed(file.name()) && (goes_by_name || head.size() < 4)) {
      file.fail(0, head.size() < 4 ? "it is empty or truncated; copy it again"
                                   : "it is not compressed, though its name says so; rename it, "
                                     "or set its format");
    }
    return false;
  }
  const ByteStream bytes(file);
  check_content(file, bytes.held().substr(0, head_bytes), settings);
  if (goes_by_name && !is_named_compressed(file.name())) {
    file.fail(0, formatted("it is compressed with {}, which its name does not say; rename it, or "
                           "set its format",
                           compression == Compression::gzip ? "gzip" : "zstd"));
  }
  return true;
}

}  // namespace trun::loader
