#include "worker/loader/format.hpp"

#include <algorithm>

namespace trun::loader {
namespace {

std::uint64_t divide_up(std::uint64_t count, std::uint64_t unit) {
  return (count + unit - 1) / unit;
}

}  // namespace

std::uint64_t FileSurvey::block_count(std::uint64_t block_bytes) const {
  if (begin == end) return scanned.size() / sizeof(Block);
  const std::uint64_t unit = std::max<std::uint64_t>(row_bytes, 1);
  return (end - begin - unit) / std::max(block_bytes, unit) + 1;
}

Block FileSurvey::block(std::uint64_t index, std::uint64_t block_bytes) const {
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

void FileSurvey::add_block(const Block& block) {
  scanned.append(reinterpret_cast<const char*>(&block), sizeof block);
}

void FileSurvey::add_record(std::uint64_t first, std::uint64_t last, std::uint64_t block_bytes) {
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

std::string_view Format::load(const BlockSource& source, Buffer& buffer) const {
  buffer.resize(0);
  source.file.append_to(buffer, source.block.begin, source.block.end - source.block.begin);
  return buffer.view();
}

std::unique_ptr<Format> make_format(trun_format format, const LoaderSettings& settings,
                                    Rules rules) {
  switch (format) {
    case TRUN_FORMAT_CSV:
      return make_csv_format(settings, rules);
    case TRUN_FORMAT_NPY:
      return make_npy_format();
    case TRUN_FORMAT_TAR:
      return make_tar_format(rules);
    case TRUN_FORMAT_PARQUET:
      return make_parquet_format(settings.parquet);
    case TRUN_FORMAT_TOKENS:
      return make_tokens_format(settings.tokens);
    default:
      return make_lines_format(settings);
  }
}

}  // namespace trun::loader
