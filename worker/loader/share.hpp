#pragma once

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
class Share {
 public:
  Stretch stretch;

  /// With `row_bytes`, every record has that size, and no index is kept.
  void reset(std::uint64_t slots, std::uint64_t row_bytes);

  void put(std::uint64_t slot, std::string_view record) {
    if (slot >= slots_ || (row_bytes_ != 0 && record.size() != row_bytes_)) reject_record();
    if (row_bytes_ != 0) {
      std::memcpy(bytes_.data() + slot * row_bytes_, record.begin(), record.size());
      return;
    }
    if (bytes_.size() + record.size() >= share_bytes_max) reject_size();
    index()[slot] = bytes_.size() << record_size_bits | record.size();
    bytes_.append(record);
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
  Buffer index_;
};

/// Of a word that holds a place and a record's size.
[[nodiscard]] inline std::uint64_t size_in(std::uint64_t word) {
  return word & ((std::uint64_t{1} << record_size_bits) - 1);
}

}  // namespace trun::loader
