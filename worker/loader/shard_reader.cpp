#include "worker/loader/shard_reader.hpp"

#include "worker/loader/hash.hpp"

namespace trun::loader {
namespace {

// In a bundle, each record follows its size. A saved state has a digest of the bundles, so their
// size can never change.
using RecordSize = std::uint32_t;
constexpr std::size_t bundle_bytes = std::size_t{60} << 10;

bool has_room(const std::string& bundle, std::string_view record) {
  return bundle.empty() || bundle.size() + sizeof(RecordSize) + record.size() <= bundle_bytes;
}

void add_to(std::string& bundle, std::string_view record) {
  const auto size = static_cast<RecordSize>(record.size());
  bundle.append(reinterpret_cast<const char*>(&size), sizeof size).append(record);
}

DataFile& unchanged(DataFile& file, const FileEntry& entry) {
  file.require_size(entry.size);
  return file;
}

}  // namespace

ShardReader::ShardReader(const DataLocation& location, const FileEntry& entry, const Format& format,
                         std::uint64_t key, const ShardPlace& place)
    : file_(location, entry.name),
      bytes_(unchanged(file_, entry)),
      records_(format.stream(bytes_)),
      key_(key) {
  for (; next_number_ < place.to; ++next_number_) {
    const std::string_view record = records_->next();
    if (record.empty()) file_.fail_as_changed(bytes_.offset());
    if (next_number_ >= place.from && waits(next_number_)) hold_back(record);
  }
}

bool ShardReader::waits(std::uint64_t number) const {
  return (scramble(key_ + number * golden_ratio) & 1) != 0;
}

void ShardReader::hold_back(std::string_view record) {
  if (held_.empty() || !has_room(held_.back(), record)) held_.emplace_back().reserve(bundle_bytes);
  add_to(held_.back(), record);
  ++held_records_;
}

void ShardReader::release_held(const std::function<void(std::string_view)>& keep,
                               ShardYield& yield) {
  for (std::string& bundle : std::exchange(held_, {})) {
    keep(bundle);
    yield.bytes += bundle.size();
    std::string().swap(bundle);
  }
  yield.records += std::exchange(held_records_, 0);
}

ShardYield ShardReader::read_stretch(std::uint64_t quota,
                                     const std::function<void(std::string_view)>& keep) {
  ShardYield yield;
  release_held(keep, yield);
  std::string bundle;
  const auto finish_bundle = [&] {
    if (!bundle.empty()) keep(bundle);
    yield.bytes += bundle.size();
    bundle.clear();
  };
  for (std::uint64_t bytes = 0; bytes < quota;) {
    const std::string_view record = records_->next();
    yield.has_ended = record.empty();
    if (yield.has_ended) break;
    bytes += sizeof(RecordSize) + record.size();
    ++yield.stretch_records;
    if (waits(next_number_++)) {
      hold_back(record);
      continue;
    }
    if (!has_room(bundle, record)) finish_bundle();
    add_to(bundle, record);
    ++yield.records;
  }
  finish_bundle();
  if (yield.has_ended) release_held(keep, yield);
  return yield;
}

void ShardReader::unbundle(std::string_view bundle, const RecordVisitor& visit) {
  while (!bundle.empty()) {
    const auto size = WireReader(bundle).read<RecordSize>();
    visit(bundle.substr(sizeof size, size));
    bundle.remove_prefix(sizeof size + size);
  }
}

}  // namespace trun::loader
