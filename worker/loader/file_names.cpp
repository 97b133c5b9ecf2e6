#include "worker/loader/file_names.hpp"

#include <array>

#include "base/text.hpp"

namespace trun::loader {
namespace {

constexpr auto endings = std::to_array<std::pair<std::string_view, trun_format>>({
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
});

/// Each ending comes with the one that unpacking leaves in its place.
constexpr auto compressed_endings = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{".gz", ""}, {".gzip", ""}, {".zst", ""}, {".zstd", ""}, {".tgz", ".tar"}, {".tzst", ".tar"}});

}  // namespace

std::string unpacked_name(std::string_view name) {
  std::string lower = lowercase(name);
  for (const auto& [ending, left] : compressed_endings) {
    if (lower.ends_with(ending)) return lower.substr(0, lower.size() - ending.size()).append(left);
  }
  return lower;
}

bool is_named_compressed(std::string_view name) { return unpacked_name(name) != lowercase(name); }

trun_format format_of_name(std::string_view name) {
  const std::string unpacked = unpacked_name(name);
  for (const auto& [ending, format] : endings) {
    if (unpacked.ends_with(ending)) return format;
  }
  return TRUN_FORMAT_AUTO;
}

bool is_named_json(std::string_view name) {
  const std::string unpacked = unpacked_name(name);
  return unpacked.ends_with(".json") || unpacked.ends_with(".ndjson") ||
         unpacked.ends_with(".jsonl");
}

std::string known_endings() {
  std::vector<std::string> known;
  known.reserve(endings.size());
  for (const auto& each : endings) known.emplace_back(each.first);
  return join(known, " ");
}

}  // namespace trun::loader
