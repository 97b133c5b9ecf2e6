#include "worker/loader/data_set.hpp"

#include <algorithm>

#include "worker/loader/hash.hpp"

namespace trun::loader {

std::vector<Rank> assign_readers(const Catalog& catalog, std::span<const ReadItem> items,
                                 std::uint64_t turn) {
  std::vector<std::uint64_t> totals(catalog.groups.size());
  std::vector<std::uint64_t> given(catalog.groups.size());
  for (const ReadItem& item : items) totals[item.holders] += item.bytes;
  std::vector<Rank> readers;
  readers.reserve(items.size());
  for (const auto& [holders, bytes] : items) {
    const std::vector<Rank>& group = catalog.groups[holders];
    const std::uint64_t middle = given[holders] + bytes / 2;
    readers.push_back(group[(middle / (totals[holders] / group.size() + 1) + turn) % group.size()]);
    given[holders] += bytes;
  }
  return readers;
}

DataSet::DataSet(Catalog catalog, std::vector<FileSurvey> surveys, trun_format format,
                 std::uint64_t block_bytes, Rules rules, std::uint64_t open_shards)
    : catalog_(std::move(catalog)),
      surveys_(std::move(surveys)),
      format_(format),
      block_bytes_(block_bytes),
      rules_(rules),
      open_shards_(open_shards),
      digest_(format) {
  for (std::size_t file = 0; file < surveys_.size(); ++file) {
    FileSurvey& survey = surveys_[file];
    const FileEntry& entry = catalog_.files[file];
    const std::uint64_t count = survey.block_count(block_bytes);
    first_blocks_.push_back(block_count() + count);
    bytes_ += survey.end - survey.begin;
    if (survey.row_bytes != 0) records_ += (survey.end - survey.begin) / survey.row_bytes;
    for (std::uint64_t index = 0; index < survey.scanned.size() / sizeof(Block); ++index) {
      const Block block = survey.block(index, block_bytes);
      bytes_ += block.end - block.begin;
      records_ += block.records;
    }
    digest_ = combine(combine(combine(digest_, entry.size), entry.sample_digest), survey.digest);
    std::string header = std::exchange(survey.header, {});  // One copy is enough.
    if (header_.empty()) header_ = std::move(header);
  }
}

std::optional<std::uint64_t> DataSet::records() const {
  if (format_ == TRUN_FORMAT_LINES || open_shards_ > 0) return std::nullopt;
  return records_;
}

DataSet::Located DataSet::locate(std::uint64_t block) const {
  const auto after = std::ranges::upper_bound(first_blocks_, block);
  const auto file = static_cast<std::size_t>(after - first_blocks_.begin() - 1);
  const std::uint64_t index = block - first_blocks_[file];
  return {file, index, surveys_[file].block(index, block_bytes_)};
}

const DataSet* Readings::find(std::uint64_t digest) const {
  if (current && current->digest() == digest) return &*current;
  const auto found = std::ranges::find(earlier, digest, &DataSet::digest);
  return found == earlier.end() ? nullptr : &*found;
}

}  // namespace trun::loader
