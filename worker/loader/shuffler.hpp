#pragma once

#include "worker/loader/order.hpp"
#include "worker/loader/peers.hpp"
#include "worker/loader/round_reader.hpp"
#include "worker/loader/settings.hpp"
#include "worker/loader/share.hpp"

namespace trun::loader {

/// How far a walk through an epoch has come. It is the same on every rank.
struct Walk {
  EpochOrder order;
  Bookmark next;               ///< Past the last round, only padding is left.
  std::uint64_t position = 0;  ///< The records in the stream so far.
  std::uint64_t rounds_repeated = 0;
  bool is_over = false;
};

/// Shuffles one round at a time, together with all other ranks.
class Shuffler {
 public:
  /// The references must outlive this.
  Shuffler(Peers& peers, const DataSet& data, const Settings& settings, const Place& place);

  [[nodiscard]] Walk begin(const Bookmark& start) const;
  /// Fills `share` with the walk's next stretch. Bad data ends the walk with the same problem on
  /// every rank, and leaves them in step.
  void advance(Walk& walk, Share& share);

 private:
  struct OwnBlock {
    std::uint64_t number;
    std::uint64_t first_record;
    std::uint64_t records;
  };
  struct Tally {
    std::vector<OwnBlock> own;
    std::uint64_t records = 0;  ///< Of all ranks.
    std::uint64_t bytes = 0;
  };

  void shuffle_next(Walk& walk, Share& share);
  [[nodiscard]] Tally count(const EpochOrder& order, std::uint64_t round, Share& share);
  /// Returns the round's digest.
  std::uint64_t deal(const Tally& tally, const Permutation& turns, Share& share);
  [[nodiscard]] std::uint64_t padding_after(std::uint64_t position) const;

  Peers& peers_;
  const DataSet& data_;
  const Settings& settings_;
  const Place& place_;
  Seating seating_;
  std::unique_ptr<Format> format_;
  RoundReader reader_;
};

}  // namespace trun::loader
