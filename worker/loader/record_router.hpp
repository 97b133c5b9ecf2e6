// Decides which rank gets each record of a round.
#pragma once

#include "worker/loader/order.hpp"
#include "worker/loader/record_exchange.hpp"

namespace trun::loader {

/// Sends each record of a round to its slot in some rank's Share, and to the slots that repeat it
/// as padding.
class RecordRouter {
 public:
  /// Makes the slots of `share`, and begins the exchange. The references must outlive this.
  RecordRouter(Peers& peers, const BatchLayout& layout, const Permutation& turns, Share& share,
               std::uint64_t round_bytes, std::uint64_t row_bytes);

  /// The next `count` records have the numbers from `first` on.
  void begin_block(std::uint64_t first, std::uint64_t count);
  void route(std::string_view record);
  [[nodiscard]] Receipt finish(const Receipt& own) { return exchange_.finish(own); }

 private:
  /// This many destinations are computed together, because each alone is a long chain of dependent
  /// steps.
  static constexpr std::size_t lookahead = 64;

  void compute_destinations();
  /// The destination's index is the slot in its rank's share.
  [[nodiscard]] BatchLayout::Destination destination_at(std::uint64_t place) const;

  Rank rank_;
  const BatchLayout& layout_;
  const Permutation& permutation_;
  Share& share_;
  std::uint64_t skipped_;  ///< This many turns came before the span.
  std::vector<std::uint64_t> routed_before_;
  RecordExchange exchange_;

  std::uint64_t next_number_ = 0;
  std::uint64_t end_number_ = 0;
  std::size_t computed_ = 0;
  std::size_t used_ = 0;
  std::array<std::uint64_t, lookahead> turns_{};
  std::array<BatchLayout::Destination, lookahead> destinations_{};
};

}  // namespace trun::loader
