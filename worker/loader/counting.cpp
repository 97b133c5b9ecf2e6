#include "worker/loader/counting.hpp"

#include <numeric>

namespace trun::loader {
namespace {

// A rank takes lines in runs of this many blocks.
constexpr std::uint64_t blocks_in_a_run = 16;

std::uint64_t count_own_blocks(const ReadContext& context, const Format& format) {
  const DataSet& data = context.data;
  std::uint64_t records = 0;
  std::optional<DataFile> file;
  Buffer buffer;
  for (std::uint64_t number = 0; number < data.block_count(); ++number) {
    const DataSet::Located where = data.locate(number);
    const FileEntry& entry = data.catalog().files[where.file];
    const std::vector<Rank>& holders = data.catalog().groups[entry.holders];
    if (holders[number / blocks_in_a_run % holders.size()] != context.peers.rank()) continue;
    if (!file || file->name() != entry.name)
      file.emplace(context.location, entry.name).require_size(entry.size);
    const BlockSource source{*file, data.survey(where.file), where.index, where.block};
    format.split(source, format.load(source, buffer),
                 [&records](std::string_view /*record*/) { ++records; });
  }
  return records;
}

std::uint64_t count_own_shards(const ReadContext& context, const Format& format) {
  const Catalog& catalog = context.data.catalog();
  std::vector<ReadItem> items;
  items.reserve(catalog.files.size());
  for (const FileEntry& entry : catalog.files) items.push_back({entry.holders, entry.size});
  const std::vector<Rank> readers = assign_readers(catalog, items, 0);
  std::uint64_t records = 0;
  for (std::size_t index = 0; index < readers.size(); ++index) {
    if (readers[index] != context.peers.rank()) continue;
    const DataFile file(context.location, catalog.files[index].name);
    file.require_size(catalog.files[index].size);
    ByteStream bytes(file);
    for (const auto stream = format.stream(bytes); !stream->next().empty();) ++records;
  }
  return records;
}

}  // namespace

std::uint64_t count_records(const ReadContext& context) {
  const DataSet& data = context.data;
  const auto format = make_format(data.format(), context.settings, data.rules());
  const auto counts = gather_results<std::uint64_t>(context.peers, [&] {
    return data.open_shards() > 0 ? count_own_shards(context, *format)
                                  : count_own_blocks(context, *format);
  });
  return std::reduce(counts.begin(), counts.end());
}

}  // namespace trun::loader
