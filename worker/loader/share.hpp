#pragma once

#include "worker/include/trun/loader.h"
#include "worker/loader/buffer.hpp"
#include "worker/loader/limits.hpp"
#include "worker/loader/problem.hpp"

namespace trun::loader {

/// A place in an epoch's order.
struct Bookmark {
  std::uint64_t epoch = 0;
  std::uint64_t round = 0;
  std::uint64_t offset = 0;
  std::uint64_t round_digest = 0;  ///< Zero at the start of a round.
  bool operator==(const Bookmark&) const = default;
  TRUN_FIELDS(epoch, round, offset, round_digest)
};

/// What a round adds to the stream of records that began where the epoch was begun or resumed.
/// It is the same on every rank.
struct Stretch {
  Bookmark start{};  ///< Its digest is always set.
  std::uint64_t begin = 0;
  std::uint64_t records = 0;
  std::uint64_t repeats = 0;  ///< Padding, which follows the records.
  bool is_last = false;
  Problem problem{};  ///< With one, nothing else counts.

  [[nodiscard]] std::uint64_t end() const { return begin + records + repeats; }
  [[nodiscard]] Bookmark bookmark_at(std::uint64_t position) const {
    if (position >= begin + records) return {start.epoch, start.round + 1};
    return {start.epoch, start.round, start.offset + position - begin, start.round_digest};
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

/// One rank's records of one round. They come in any order, each with its slot.
///
/// Its memory first holds the blocks that the rank has read for the round, and records take their
/// place as they are dealt: fresh pages cost more than all the rest of a shuffle.
class Share {
 public:
  Stretch stretch;

  /// Empties it, and returns where blocks may be kept.
  [[nodiscard]] Buffer& clear();
  /// Copies a kept block to `target`, and frees its place and all before it.
  [[nodiscard]] std::string_view take_kept(std::size_t offset, std::size_t size, Buffer& target);

  /// With `row_bytes`, every record has that size, no block was kept, and no index is needed.
  void make_slots(std::uint64_t slots, std::uint64_t row_bytes);

  void put(std::uint64_t slot, std::string_view record) {
    if (slot >= slots_ || (row_bytes_ != 0 && record.size() != row_bytes_)) reject_record();
    if (row_bytes_ != 0) {
      std::memcpy(bytes_.data() + slot * row_bytes_, record.begin(), record.size());
      return;
    }
    if (record.size() < freed_ - refilled_) {
      index()[slot] = refilled_ << record_size_bits | record.size();
      std::memcpy(bytes_.data() + refilled_, record.begin(), record.size());
      refilled_ += record.size();
      return;
    }
    if (bytes_.size() + record.size() >= share_bytes_max) reject_size();
    index()[slot] = bytes_.size() << record_size_bits | record.size();
    bytes_.append(record);
  }

  /// False if that much would need fresh pages now, but not once more blocks are dealt.
  [[nodiscard]] bool has_room_for(std::size_t bytes) const {
    return freed_ == kept_ || bytes < freed_ - refilled_;
  }

  /// For a `put` that is soon to come.
  void prefetch(std::uint64_t slot) const {
    if (row_bytes_ != 0) {
      __builtin_prefetch(bytes_.data() + slot * row_bytes_, 1);
    } else {
      __builtin_prefetch(index() + slot, 1);
    }
  }

  void copy_to(Batch& batch, std::uint64_t first, std::uint64_t end) const;

 private:
  [[nodiscard]] std::uint64_t* index() const {
    return reinterpret_cast<std::uint64_t*>(index_.data());
  }
  [[noreturn]] static void reject_record();
  [[noreturn]] static void reject_size();

  std::uint64_t slots_ = 0;
  std::uint64_t row_bytes_ = 0;
  Buffer bytes_;
  std::size_t kept_ = 0;
  std::size_t freed_ = 0;  ///< The start of `bytes_` that no block needs any more.
  std::size_t refilled_ = 0;
  Buffer index_;
};

/// Of a word that holds a place and a record's size.
[[nodiscard]] inline std::uint64_t size_in(std::uint64_t word) {
  return word & ((std::uint64_t{1} << record_size_bits) - 1);
}

}  // namespace trun::loader
