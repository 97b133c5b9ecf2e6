#pragma once

#include "worker/loader/order.hpp"
#include "worker/loader/post.hpp"

namespace trun::loader {

/// Sends each record of a round to its seat in a share's stretch, and to any that repeat it.
class Dealer {
 public:
  /// Makes the slots of `share`, and begins the exchange. The references must outlive this.
  Dealer(Peers& peers, const Seating& seating, const Permutation& turns, Share& share,
         std::uint64_t round_bytes, std::uint64_t row_bytes);

  /// The next `count` records have the numbers from `first` on.
  void begin_block(std::uint64_t first, std::uint64_t count);
  void deal(std::string_view record);
  [[nodiscard]] Receipt finish(const Receipt& own) { return post_.finish(own); }

 private:
  /// Worked out together, because each alone is a long chain of steps that wait for each other.
  static constexpr std::size_t hand_size = 64;

  void draw_hand();
  /// With the slot in its rank's share as the index.
  [[nodiscard]] Seating::Seat seat_at(std::uint64_t place) const;

  Rank rank_;
  const Seating& seating_;
  const Permutation& permutation_;
  Share& share_;
  std::uint64_t skipped_;  ///< The turns that came before the stretch.
  std::vector<std::uint64_t> seated_before_;
  Post post_;

  std::uint64_t next_number_ = 0;
  std::uint64_t end_number_ = 0;
  std::size_t held_ = 0;
  std::size_t dealt_ = 0;
  std::array<std::uint64_t, hand_size> turns_{};
  std::array<Seating::Seat, hand_size> seats_{};
};

}  // namespace trun::loader
