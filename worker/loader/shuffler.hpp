// The steps of one round: count the records, permute them and exchange them.
#pragma once

#include "worker/loader/order.hpp"
#include "worker/loader/rounds.hpp"

namespace trun::loader {

/// Shuffles the rounds of one epoch, one at a time and together with all other ranks.
class Shuffler {
 public:
  Shuffler(const ReadContext& context, const Bookmark& start);

  [[nodiscard]] const DataSet& data() const { return context_.data; }
  [[nodiscard]] std::uint64_t epoch() const { return next_.epoch; }
  [[nodiscard]] bool is_over() const { return is_over_; }
  /// Fills `share` with the next span. Bad data ends the epoch with the same error on every rank,
  /// and leaves them in step.
  void advance(Share& share);

 private:
  void shuffle_next(Share& share);
  /// Returns the round's digest.
  std::uint64_t route(const Tally& tally, const Permutation& turns, Share& share);
  [[nodiscard]] std::uint64_t padding_after(std::uint64_t position) const;

  ReadContext context_;
  BatchLayout layout_;
  std::unique_ptr<Rounds> rounds_;

  // These are the same on every rank.
  Bookmark next_;               ///< Past the last round, only padding is left.
  std::uint64_t position_ = 0;  ///< The stream has had this many records so far.
  std::uint64_t rounds_repeated_ = 0;
  bool has_begun_ = false;
  bool is_over_ = false;
};

}  // namespace trun::loader
