#include "worker/loader/format.hpp"

#include <algorithm>

#include "transport/text.hpp"

namespace trun::loader {
namespace {

using namespace std::string_view_literals;

constexpr std::array<std::pair<std::string_view, trun_format>, 12> endings{{
    {".txt", TRUN_FORMAT_LINES},
    {".text", TRUN_FORMAT_LINES},
    {".log", TRUN_FORMAT_LINES},
    {".jsonl", TRUN_FORMAT_LINES},
    {".ndjson", TRUN_FORMAT_LINES},
    {".json", TRUN_FORMAT_LINES},
    {".csv", TRUN_FORMAT_CSV},
    {".tsv", TRUN_FORMAT_CSV},
    {".npy", TRUN_FORMAT_NPY},
    {".tar", TRUN_FORMAT_TAR},
    {".parquet", TRUN_FORMAT_PARQUET},
    {".pq", TRUN_FORMAT_PARQUET},
}};

/// The program that made a file with this start, if it is a compressor.
std::string_view compressor_of(std::string_view head) {
  if (head.starts_with("\x1f\x8b")) return "gzip";
  if (head.starts_with("\x28\xb5\x2f\xfd")) return "zstd";
  if (head.starts_with("\xfd\x37zXZ\0"sv)) return "xz";
  if (head.starts_with("\x04\x22\x4d\x18")) return "lz4";
  if (head.starts_with("PK\x03\x04")) return "zip";
  if (head.starts_with("BZh") && head.size() >= 10 && head.substr(4, 6) == "1AY&SY") return "bzip2";
  return "";
}

std::uint64_t divide_up(std::uint64_t count, std::uint64_t unit) {
  return (count + unit - 1) / unit;
}

}  // namespace

std::uint64_t Survey::block_count(std::uint64_t block_bytes) const {
  if (begin == end) return scanned.size() / sizeof(Block);
  const std::uint64_t unit = std::max<std::uint64_t>(row_bytes, 1);
  return (end - begin - unit) / std::max(block_bytes, unit) + 1;
}

Block Survey::block(std::uint64_t index, std::uint64_t block_bytes) const {
  if (begin == end) {
    Block found;
    std::memcpy(&found, &scanned[index * sizeof found], sizeof found);
    return found;
  }
  const std::uint64_t unit = std::max<std::uint64_t>(row_bytes, 1);
  const auto start_of = [&](std::uint64_t at) {
    return std::min(end, begin + divide_up(at * std::max(block_bytes, unit), unit) * unit);
  };
  const std::uint64_t first = start_of(index);
  const std::uint64_t last = start_of(index + 1);
  return {first, last, row_bytes == 0 ? 0 : (last - first) / row_bytes};
}

void Survey::add_block(const Block& block) {
  scanned.append(reinterpret_cast<const char*>(&block), sizeof block);
}

void Survey::add_record(std::uint64_t first, std::uint64_t last, std::uint64_t block_bytes) {
  Block open{first, last, 1};
  if (!scanned.empty()) {
    const Block latest = block(block_count(block_bytes) - 1, block_bytes);
    if (latest.begin / block_bytes == first / block_bytes) {
      open = {latest.begin, last, latest.records + 1};
      scanned.resize(scanned.size() - sizeof open);
    }
  }
  add_block(open);
}

std::string_view Format::load(const Source& source, Buffer& buffer) const {
  buffer.resize(0);
  source.file.append_to(buffer, source.block.begin, source.block.end - source.block.begin);
  return buffer.view();
}

trun_format format_of_name(std::string_view name) {
  const std::string lower = lowercase(name);
  for (const auto& [ending, format] : endings) {
    if (lower.ends_with(ending)) return format;
  }
  return TRUN_FORMAT_AUTO;
}

void require_readable(const DataFile& file, trun_format format) {
  if (const std::string_view tool = compressor_of(file.read(0, 10)); !tool.empty()) {
    file.fail(0, formatted("it is compressed with {}, so it cannot be read at random; unpack it, "
                           "and name the unpacked file",
                           tool));
  }
  if (format != TRUN_FORMAT_AUTO) return;
  std::vector<std::string> known;
  known.reserve(endings.size());
  for (const auto& each : endings) known.emplace_back(each.first);
  file.fail(0, formatted("its format is unknown, as its name ends in none of {}; narrow the "
                         "pattern, or set format to lines, csv, npy, tar or parquet",
                         join(known, " ")));
}

std::unique_ptr<Format> make_format(trun_format format, const trun_parquet_reader& parquet) {
  switch (format) {
    case TRUN_FORMAT_CSV:
      return make_csv_format();
    case TRUN_FORMAT_NPY:
      return make_npy_format();
    case TRUN_FORMAT_TAR:
      return make_tar_format();
    case TRUN_FORMAT_PARQUET:
      return make_parquet_format(parquet);
    default:
      return make_lines_format();
  }
}

std::uint64_t start_of_text(const DataFile& file) {
  const std::string head = file.read(0, 4096);
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    file.fail(0, "it is UTF-16 or UTF-32 text; convert it, as with iconv -f utf-16 -t utf-8");
  }
  if (const std::size_t zero = head.find('\0'); zero != std::string::npos) {
    file.fail(zero, "a NUL byte shows that it is not UTF-8 text; convert it, or set its format");
  }
  if (const std::size_t first = head.find('\r');
      !contains(head, "\n") && first != std::string::npos && first + 1 < head.size()) {
    fail_for_bare_return(file, first);
  }
  return head.starts_with("\xef\xbb\xbf") ? 3 : 0;
}

void fail_for_bare_return(const DataFile& file, std::uint64_t offset) {
  file.fail(offset, R"(its lines end in CR alone; convert them, as with tr '\r' '\n')");
}

}  // namespace trun::loader
