#include "worker/loader/round_reader.hpp"

#include "worker/loader/hash.hpp"

namespace trun::loader {

Source RoundReader::open(const DataSet::Located& where) {
  if (!file_ || file_index_ != where.file) {
    const FileEntry& entry = data_.catalog().files[where.file];
    file_.emplace(place_, entry.name).require_size(entry.size);
    file_index_ = where.file;
  }
  return {*file_, data_.survey(where.file), where.index, where.block};
}

std::vector<std::uint64_t> RoundReader::count(std::span<const DataSet::Located> blocks,
                                              Share& share) {
  file_.reset();
  tasks_.clear();
  share.clear();
  std::vector<std::uint64_t> counts;
  for (const DataSet::Located& where : blocks) {
    Task& task = tasks_.emplace_back(Task{where});
    std::uint64_t& records = task.where.block.records;
    if (data_.format() == TRUN_FORMAT_LINES) {
      const Source source = open(where);
      const std::string_view loaded = format_.load(source, scratch_);
      format_.split(source, loaded, [&records](std::string_view /*record*/) { ++records; });
      if (records > 0 && share.kept_bytes() < kept_bytes_max_) {
        share.keep(loaded);
        task.kept_bytes = loaded.size();
      }
    }
    counts.push_back(records);
  }
  return counts;
}

std::uint64_t RoundReader::read(std::size_t index, Share& share, const Visit& visit) {
  const auto& [where, kept_bytes] = tasks_[index];
  if (where.block.records == 0) return 0;
  const Source source = open(where);
  const std::string_view loaded =
      kept_bytes > 0 ? share.take_kept(kept_bytes, scratch_) : format_.load(source, scratch_);
  std::uint64_t left = source.block.records;
  format_.split(source, loaded, [&](std::string_view record) {
    if (left-- == 0) source.file.fail_as_changed(source.block.begin);
    if (record.size() > record_bytes_max) {
      source.file.fail_as_too_large(source.block.begin, "it is in the block that starts there");
    }
    visit(record);
  });
  if (left != 0) source.file.fail_as_changed(source.block.begin);
  // Parquet's rows are as its reader encodes them, which may differ from one run to the next.
  return data_.format() == TRUN_FORMAT_PARQUET ? 0 : digest_of(loaded);
}

}  // namespace trun::loader
