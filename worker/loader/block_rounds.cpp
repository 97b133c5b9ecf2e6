// The rounds of files that can be read at random, in blocks.
#include "worker/loader/order.hpp"
#include "worker/loader/rounds.hpp"

namespace trun::loader {
namespace {

class BlockRounds final : public Rounds {
 public:
  BlockRounds(const ReadContext& context, std::uint64_t epoch)
      : peers_(context.peers),
        data_(context.data),
        location_(context.location),
        format_(make_format(data_.format(), context.settings, data_.rules())),
        order_(data_, context.settings.round_bytes, context.settings.seed, epoch),
        // That is a quarter more than a share, for uneven blocks and the lines that run past their
        // ends.
        kept_bytes_max_(context.settings.round_bytes / peers_.size() * 5 / 4 + (1U << 20)) {}

  [[nodiscard]] std::uint64_t total() const override { return order_.rounds(); }
  [[nodiscard]] std::uint64_t padding_round(std::uint64_t tried) const override {
    return total() - 1 - tried % total();
  }

  [[nodiscard]] Tally count(std::uint64_t round, Share& share) override {
    const std::vector<std::uint64_t> blocks = order_.blocks_of(round);
    std::vector<DataSet::Located> located;
    std::vector<ReadItem> items;
    for (const std::uint64_t number : blocks) {
      const auto& [file, index, block] = located.emplace_back(data_.locate(number));
      items.push_back({data_.catalog().files[file].holders, block.end - block.begin});
    }
    const std::vector<Rank> readers = assign_readers(data_.catalog(), items, round);
    tasks_.clear();
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      if (readers[at] == peers_.rank()) tasks_.push_back({located[at]});
    }
    const auto counts =
        gather_results<std::vector<std::uint64_t>>(peers_, [&] { return count_own(share); });

    Tally tally;
    std::vector<std::size_t> taken(counts.size());
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      const std::uint64_t records = counts[readers[at]].at(taken[readers[at]]++);
      if (readers[at] == peers_.rank()) tally.own.push_back({blocks[at], tally.records, records});
      tally.records += records;
      tally.bytes += items[at].bytes;
    }
    return tally;
  }

  std::uint64_t read(std::size_t run, Share& share, const RecordVisitor& visit) override {
    const auto& [where, kept_bytes] = tasks_[run];
    if (where.block.records == 0) return 0;
    const BlockSource source = open(where);
    const std::string_view loaded =
        kept_bytes > 0 ? share.take_kept(kept_bytes, scratch_) : format_->load(source, scratch_);
    std::uint64_t left = source.block.records;
    format_->split(source, loaded, [&](std::string_view record) {
      if (left == 0) source.file.fail_as_changed(source.block.begin);
      --left;
      if (record.size() > record_bytes_max) {
        source.file.fail_as_too_large(source.block.begin, "it is in the block that starts there");
      }
      visit(record);
    });
    if (left != 0) source.file.fail_as_changed(source.block.begin);
    // Parquet's rows are as its reader encodes them, which may differ from one run to the next.
    return data_.format() == TRUN_FORMAT_PARQUET ? 0 : digest_of(loaded);
  }

 private:
  struct Task {
    DataSet::Located where;
    std::size_t kept_bytes = 0;
  };

  [[nodiscard]] BlockSource open(const DataSet::Located& where) {
    if (!file_ || file_index_ != where.file) {
      const FileEntry& entry = data_.catalog().files[where.file];
      file_.emplace(location_, entry.name).require_size(entry.size);
      file_index_ = where.file;
    }
    return {*file_, data_.survey(where.file), where.index, where.block};
  }

  /// Lines must be read to be counted. They are kept in `share`, but a rank that reads for many
  /// others has to read some twice.
  std::vector<std::uint64_t> count_own(Share& share) {
    file_.reset();
    share.clear();
    std::vector<std::uint64_t> counts;
    for (Task& task : tasks_) {
      std::uint64_t& records = task.where.block.records;
      if (data_.format() == TRUN_FORMAT_LINES) {
        const BlockSource source = open(task.where);
        const std::string_view loaded = format_->load(source, scratch_);
        format_->split(source, loaded, [&records](std::string_view /*record*/) { ++records; });
        if (records > 0 && share.kept_bytes() < kept_bytes_max_) {
          share.keep(loaded);
          task.kept_bytes = loaded.size();
        }
      }
      counts.push_back(records);
    }
    return counts;
  }

  Peers& peers_;
  const DataSet& data_;
  const DataLocation& location_;
  std::unique_ptr<Format> format_;
  EpochOrder order_;
  std::uint64_t kept_bytes_max_;
  std::vector<Task> tasks_;
  std::optional<DataFile> file_;
  std::size_t file_index_ = 0;
  Buffer scratch_;
};

}  // namespace

std::unique_ptr<Rounds> make_block_rounds(const ReadContext& context, std::uint64_t epoch) {
  return std::make_unique<BlockRounds>(context, epoch);
}

}  // namespace trun::loader
