// The global order, which is part of the compatibility promise, and who gets what of it.
#pragma once

#include "worker/loader/data_set.hpp"
#include "worker/loader/permutation.hpp"

namespace trun::loader {

/// The permutation gives the blocks, or the compressed files, in the order in which they are read.
[[nodiscard]] inline Permutation order_of_parts(std::uint64_t seed, std::uint64_t epoch,
                                                std::uint64_t parts) {
  return {parts, combine(combine(seed, epoch), 0)};
}

/// The permutation maps a record's number in the round to its turn.
[[nodiscard]] inline Permutation turns_of(std::uint64_t seed, std::uint64_t epoch,
                                          std::uint64_t round, std::uint64_t records) {
  return {records, combine(combine(seed, epoch), round + 1)};
}

/// One epoch: its blocks are permuted, and cut into rounds of equal bytes. A round's records are
/// numbered in the order of their files, and permuted again.
class EpochOrder {
 public:
  EpochOrder(const DataSet& data, std::uint64_t round_bytes, std::uint64_t seed,
             std::uint64_t epoch);

  /// No epoch has more rounds. It has fewer only if some blocks are larger than a round.
  [[nodiscard]] static std::uint64_t rounds_max(const DataSet& data, std::uint64_t round_bytes) {
    return data.bytes() / round_bytes + 1;
  }

  [[nodiscard]] std::uint64_t rounds() const { return starts_.size() - 1; }
  /// The blocks come in ascending order.
  [[nodiscard]] std::vector<std::uint64_t> blocks_of(std::uint64_t round) const;

 private:
  Permutation blocks_;
  /// Each round has an entry, and the count of blocks follows.
  std::vector<std::uint64_t> starts_;
};

/// Divides a stream of records: rank 0 gets the start of each global batch, rank 1 the next part.
struct BatchLayout {
  std::uint64_t batch_size;
  std::uint32_t ranks;

  struct Destination {
    Rank rank;
    std::uint64_t index;  ///< The index counts among that rank's records.
  };

  [[nodiscard]] std::uint64_t global_batch() const { return batch_size * ranks; }
  [[nodiscard]] Destination destination_of(std::uint64_t position) const {
    const std::uint64_t batch = position / batch_size;
    return {static_cast<Rank>(batch % ranks), batch / ranks * batch_size + position % batch_size};
  }
  /// Returns how many of the stream's first `count` records are that rank's.
  [[nodiscard]] std::uint64_t routed(Rank rank, std::uint64_t count) const {
    const std::uint64_t rest = count % global_batch();
    return count / global_batch() * batch_size +
           std::min(batch_size, rest - std::min(rest, rank * batch_size));
  }
};

}  // namespace trun::loader
