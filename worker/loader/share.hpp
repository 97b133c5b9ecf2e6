// Holds the records that one rank gets from a round, and the types that describe a round.
#pragma once

#include "worker/include/trun/loader.h"
#include "worker/loader/data_error.hpp"
#include "worker/loader/limits.hpp"
#include "worker/loader/pages.hpp"

namespace trun::loader {

/// A place in an epoch's order.
struct Bookmark {
  std::uint64_t epoch = 0;
  std::uint64_t round = 0;
  std::uint64_t offset = 0;
  std::uint64_t round_digest = 0;  ///< The digest is zero at the start of a round.
  /// For compressed data, this says where the open files stood when the round began. Without it,
  /// the earlier rounds must be read to find that out.
  std::string shard_places{};
  bool operator==(const Bookmark&) const = default;
  TRUN_FIELDS(epoch, round, offset, round_digest)
};

/// What a round adds to the stream of records that began where the epoch was begun or resumed.
/// It is the same on every rank.
struct RoundSpan {
  Bookmark start{};  ///< Its digest is always set.
  std::uint64_t begin = 0;
  std::uint64_t records = 0;
  std::uint64_t repeats = 0;  ///< These records are padding, and follow the others.
  bool is_last = false;
  std::string next_shard_places{};
  std::optional<Error> error{};  ///< If this is set, the other fields mean nothing.

  [[nodiscard]] std::uint64_t end() const { return begin + records + repeats; }
  [[nodiscard]] Bookmark bookmark_at(std::uint64_t position) const {
    if (position >= begin + records) return {start.epoch, start.round + 1, 0, 0, next_shard_places};
    return {start.epoch, start.round, start.offset + position - begin, start.round_digest,
            start.shard_places};
  }
};

/// Records with their sizes, as the C ABI hands them out.
struct Batch {
  Buffer bytes;
  std::vector<std::uint32_t> sizes;

  [[nodiscard]] trun_batch view() const {
    return {sizes.size(), sizes.data(), bytes.data(), bytes.size()};
  }
  void clear() {
    bytes.resize(0);
    sizes.clear();
  }
  void add(std::string_view record) {
    bytes.append(record);
    sizes.push_back(static_cast<std::uint32_t>(record.size()));
  }
};

/// Returns a word that holds a slot or an offset, and a record's size.
[[nodiscard]] inline std::uint64_t word_of(std::uint64_t place, std::uint64_t size) {
  return place << record_size_bits | size;
}
[[nodiscard]] inline std::uint64_t place_in(std::uint64_t word) { return word >> record_size_bits; }
[[nodiscard]] inline std::uint64_t size_in(std::uint64_t word) {
  return word & ((std::uint64_t{1} << record_size_bits) - 1);
}

/// One rank's records of one round. They come in any order, each with its slot, and leave in the
/// order of their slots.
///
/// Rows of one size go straight to their places. Other records are appended to the bucket for their
/// range of slots, each after its word. A bucket fits the cache, and is indexed only when its turn
/// comes, so no record costs a random access to memory.
class Share {
 public:
  /// `pool` must outlive every call.
  explicit Share(PagePool& pool) : pool_(pool), kept_(pool) {}

  RoundSpan span;

  void clear();

  /// Holds on to a block that the rank has read for the round, until it is routed.
  void keep(std::string_view block) { kept_.append(block); }
  [[nodiscard]] std::size_t kept_bytes() const { return kept_.size() - taken_bytes_; }
  /// Moves the oldest kept block, which has that size, to `target`.
  [[nodiscard]] std::string_view take_kept(std::size_t size, Buffer& target);

  /// `bytes` is a guess at the records' sum. With `row_bytes`, every record has that size.
  void make_slots(std::uint64_t slots, std::uint64_t bytes, std::uint64_t row_bytes);
  void put(std::uint64_t slot, std::string_view record);
  /// Returns false if a `put` would need fresh pages now, but not once more blocks are routed.
  [[nodiscard]] bool has_room() const { return kept_bytes() == 0 || pool_.has_used_pages(); }
  /// Prefetches the memory for a `put` that is soon to come.
  void prefetch(std::uint64_t slot) const {
    if (row_bytes_ != 0) __builtin_prefetch(rows_.data() + slot * row_bytes_, 1);
  }

  /// The slots before `end` cannot be asked for again.
  void move_to(Batch& batch, std::uint64_t first, std::uint64_t end);

 private:
  /// Indexes the next bucket, and releases the one before it.
  void open_bucket();

  PagePool& pool_;
  PagedBytes kept_;
  std::size_t taken_bytes_ = 0;

  std::uint64_t slots_ = 0;
  std::uint64_t row_bytes_ = 0;
  Buffer rows_;
  unsigned bucket_bits_ = 0;  ///< A slot's bits above these are its bucket.
  std::vector<PagedBytes> buckets_;
  std::size_t opened_ = 0;
  /// The index has a word with the offset of each record in the bucket that was opened last.
  std::vector<std::uint64_t> index_;
};

}  // namespace trun::loader
