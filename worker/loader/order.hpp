// The global order, which is part of the compatibility promise, and who gets what of it.
#pragma once

#include "worker/loader/data_set.hpp"
#include "worker/loader/permutation.hpp"

namespace trun::loader {

/// One epoch: its blocks are permuted, and cut into rounds of equal bytes. A round's records are
/// numbered in the order of their files, and permuted again.
class EpochOrder {
 public:
  EpochOrder(const DataSet& data, std::uint64_t round_bytes, std::uint64_t seed,
             std::uint64_t epoch);

  /// No epoch has more, and only blocks larger than a round make for fewer.
  [[nodiscard]] static std::uint64_t rounds_max(const DataSet& data, std::uint64_t round_bytes) {
    return data.bytes() / round_bytes + 1;
  }

  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }
  [[nodiscard]] std::uint64_t rounds() const { return starts_.size() - 1; }
  /// In ascending order.
  [[nodiscard]] std::vector<std::uint64_t> blocks_of(std::uint64_t round) const;
  /// From a record's number in the round to its turn.
  [[nodiscard]] Permutation turns_of(std::uint64_t round, std::uint64_t records) const {
    return {records, combine(key_, round + 1)};
  }

 private:
  std::uint64_t epoch_;
  std::uint64_t key_;
  Permutation blocks_;
  std::vector<std::uint64_t> starts_;  ///< By round, with the count of blocks at the end.
};

/// Deals a stream of records: rank 0 gets the start of each global batch, rank 1 the next part.
struct Seating {
  std::uint64_t batch_size;
  std::uint32_t ranks;

  struct Seat {
    Rank rank;
    std::uint64_t index;  ///< Among that rank's records.
  };

  [[nodiscard]] std::uint64_t global_batch() const { return batch_size * ranks; }
  [[nodiscard]] Seat seat_of(std::uint64_t position) const {
    const std::uint64_t batch = position / batch_size;
    return {static_cast<Rank>(batch % ranks), batch / ranks * batch_size + position % batch_size};
  }
  /// How many of the stream's first `count` records are that rank's.
  [[nodiscard]] std::uint64_t seated(Rank rank, std::uint64_t count) const {
    const std::uint64_t rest = count % global_batch();
    return count / global_batch() * batch_size +
           std::min(batch_size, rest - std::min(rest, rank * batch_size));
  }
};

}  // namespace trun::loader
