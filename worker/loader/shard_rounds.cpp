// The rounds of compressed files, which can only be read forwards.
//
// The files take turns in a new order each epoch, and many are open at a time. A round takes a
// stretch from each, in proportion to its size. All of this is part of the order, and can never
// change. Only the choice of readers depends on the ranks.
#include <algorithm>

#include "worker/core/arguments.hpp"
#include "worker/loader/order.hpp"
#include "worker/loader/shard_reader.hpp"

namespace trun::loader {
namespace {

/// What a saved state holds of the open files, before a digest of itself.
struct SavedPlaces {
  std::uint32_t version = 1;
  std::uint64_t epoch = 0;
  std::uint64_t round = 0;
  std::uint64_t next_turn = 0;
  std::vector<ShardPlace> open{};
  TRUN_FIELDS(version, epoch, round, next_turn, open)
};

std::uint64_t scaled(std::uint64_t value, std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<std::uint64_t>(static_cast<unsigned __int128>(value) * numerator /
                                    denominator);
}

class ShardRounds final : public Rounds {
 public:
  ShardRounds(const ReadContext& context, std::uint64_t epoch)
      : peers_(context.peers),
        data_(context.data),
        settings_(context.settings),
        location_(context.location),
        format_(make_format(data_.format(), settings_, data_.rules())),
        epoch_(epoch),
        files_(order_of_parts(settings_.seed, epoch, data_.catalog().files.size())),
        load_(peers_.size()) {}

  [[nodiscard]] std::uint64_t total() const override { return total_; }
  /// No round but the first can be found again without reading those before it.
  [[nodiscard]] std::uint64_t padding_round(std::uint64_t tried) const override {
    return (tried + total_ - 1) % total_;
  }

  void go_to(const Bookmark& start, Share& share) override {
    if (!start.shard_places.empty()) {
      // Places that were saved a moment apart from the numbers may be of another round.
      const SavedPlaces saved = decode_places(start.shard_places);
      if (saved.epoch == epoch_ && saved.round <= start.round) restore(saved);
    }
    while (round_ < std::min(start.round, total_)) (void)count(round_, share);
  }

  [[nodiscard]] std::string shard_places() const override {
    SavedPlaces saved{.epoch = epoch_, .round = round_, .next_turn = next_turn_};
    for (const Shard& shard : open_) saved.open.push_back(shard.place);
    const std::string bytes = encode(saved);
    return bytes + encode(seal_of(bytes));
  }

  [[nodiscard]] Tally count(std::uint64_t round, Share& share) override {
    if (round != round_) restore({});
    share.clear();
    runs_.clear();
    Tally tally;
    // Small files end early, so others take their places until the round is nearly full.
    for (std::size_t first_unread = 0; tally.bytes <= settings_.round_bytes / 4 * 3;) {
      while (open_.size() < data_.open_shards() && next_turn_ < files_.count())
        open({next_turn_++});
      if (first_unread == open_.size()) break;
      read_stretches(std::span(open_).subspan(first_unread), tally, share);
      std::erase_if(open_, [](const Shard& shard) { return shard.has_ended; });
      first_unread = open_.size();
    }
    ++round_;
    note_if_over();
    return tally;
  }

  std::uint64_t read(std::size_t run, Share& share, const RecordVisitor& visit) override {
    std::uint64_t digest = 0;
    for (const std::size_t size : runs_[run]) {
      const std::string_view bundle = share.take_kept(size, scratch_);
      digest = combine(digest, digest_of(bundle));
      ShardReader::unbundle(bundle, visit);
    }
    return digest;
  }

 private:
  struct Shard {
    ShardPlace place;
    const FileEntry* file;
    Rank rank;
    std::unique_ptr<ShardReader> reader{};  ///< Only that rank has one.
    bool has_ended = false;

    [[nodiscard]] std::uint64_t weight() const { return file->size + 1; }
  };

  [[nodiscard]] std::uint64_t seal_of(std::string_view places) const {
    return combine(combine(digest_of(places), data_.digest()), settings_.seed);
  }

  [[nodiscard]] SavedPlaces decode_places(std::string_view bytes) const {
    const std::size_t size = bytes.size() - std::min(bytes.size(), sizeof(std::uint64_t));
    if (bytes.substr(size) == encode(seal_of(bytes.substr(0, size)))) {
      auto saved = WireReader(bytes).read<SavedPlaces>();
      const auto is_known = [&](const ShardPlace& place) { return place.turn < files_.count(); };
      if (saved.version == SavedPlaces().version && std::ranges::all_of(saved.open, is_known))
        return saved;
    }
    worker::refuse(
        "the state's \"shards\" are damaged, or from a later trun; leave them out to resume by "
        "reading the epoch up to that place");
  }

  void restore(const SavedPlaces& saved) {
    open_.clear();
    std::ranges::fill(load_, 0);
    round_ = saved.round;
    next_turn_ = saved.next_turn;
    for (const ShardPlace& place : saved.open) open(place);
    note_if_over();
  }

  void note_if_over() {
    if (open_.empty() && next_turn_ >= files_.count()) total_ = round_;
  }

  /// The file goes to the least busy of the ranks that have it.
  void open(const ShardPlace& place) {
    const FileEntry& file = data_.catalog().files[files_(place.turn)];
    const Rank rank = std::ranges::min(data_.catalog().groups[file.holders], {},
                                       [this](Rank holder) { return load_[holder]; });
    load_[rank] += open_.emplace_back(Shard{place, &file, rank}).weight();
  }

  [[nodiscard]] std::uint64_t key_of(const Shard& shard) const {
    return combine(combine(combine(settings_.seed, epoch_), unknown), shard.place.turn);
  }

  /// A file's first stretch is up to twice as long, so that the cuts differ from epoch to epoch.
  [[nodiscard]] std::uint64_t quota_of(const Shard& shard, std::uint64_t bytes,
                                       std::uint64_t weights) const {
    const std::uint64_t quota = scaled(bytes, shard.weight(), weights) + 1;
    return shard.place.to > 0 ? quota : quota + scaled(quota, scramble(~key_of(shard)), unknown);
  }

  std::vector<ShardYield> read_own(std::span<Shard> shards, std::uint64_t bytes, Share& share) {
    std::uint64_t weights = 0;
    for (const Shard& shard : shards) weights += shard.weight();
    std::vector<ShardYield> yields;
    for (Shard& shard : shards) {
      if (shard.rank != peers_.rank()) continue;
      if (!shard.reader) {
        shard.reader = std::make_unique<ShardReader>(location_, *shard.file, *format_,
                                                     key_of(shard), shard.place);
      }
      std::vector<std::size_t>& bundles = runs_.emplace_back();
      yields.push_back(
          shard.reader->read_stretch(quota_of(shard, bytes, weights), [&](std::string_view bundle) {
            share.keep(bundle);
            bundles.push_back(bundle.size());
          }));
      if (yields.back().has_ended) shard.reader.reset();
    }
    return yields;
  }

  void read_stretches(std::span<Shard> shards, Tally& tally, Share& share) {
    const auto yields = gather_results<std::vector<ShardYield>>(
        peers_, [&] { return read_own(shards, settings_.round_bytes - tally.bytes, share); });
    std::vector<std::size_t> taken(yields.size());
    for (Shard& shard : shards) {
      const ShardYield& yield = yields[shard.rank].at(taken[shard.rank]++);
      if (shard.rank == peers_.rank())
        tally.own.push_back({shard.place.turn, tally.records, yield.records});
      tally.records += yield.records;
      tally.bytes += yield.bytes;
      shard.place.from = std::exchange(shard.place.to, shard.place.to + yield.stretch_records);
      shard.has_ended = yield.has_ended;
      if (shard.has_ended) load_[shard.rank] -= shard.weight();
    }
  }

  Peers& peers_;
  const DataSet& data_;
  const LoaderSettings& settings_;
  const DataLocation& location_;
  std::unique_ptr<Format> format_;
  std::uint64_t epoch_;
  Permutation files_;

  std::uint64_t round_ = 0;  ///< This round is the next to be counted.
  std::uint64_t total_ = unknown;
  std::uint64_t next_turn_ = 0;
  std::vector<Shard> open_;
  std::vector<std::uint64_t> load_;  ///< For each rank, this adds up the weights of its open files.
  /// For each of this rank's runs, this has the sizes of the bundles that the share keeps.
  std::vector<std::vector<std::size_t>> runs_;
  Buffer scratch_;
};

}  // namespace

std::unique_ptr<Rounds> make_shard_rounds(const ReadContext& context, std::uint64_t epoch) {
  return std::make_unique<ShardRounds>(context, epoch);
}

}  // namespace trun::loader
