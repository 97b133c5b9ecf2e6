#include "worker/loader/dealer.hpp"

namespace trun::loader {

Dealer::Dealer(Peers& peers, const Seating& seating, const Permutation& turns, Share& share,
               std::uint64_t round_bytes, std::uint64_t row_bytes)
    : rank_(peers.rank()),
      seating_(seating),
      permutation_(turns),
      share_(share),
      skipped_(turns.count() - share.stretch.records),
      post_(peers, share) {
  for (Rank rank = 0; rank < peers.size(); ++rank) {
    seated_before_.push_back(seating.seated(rank, share.stretch.begin));
  }
  share.make_slots(seating.seated(rank_, share.stretch.end()) - seated_before_[rank_],
                   round_bytes / peers.size(), row_bytes);
}

void Dealer::begin_block(std::uint64_t first, std::uint64_t count) {
  next_number_ = first;
  end_number_ = first + count;
  held_ = dealt_ = 0;
}

Seating::Seat Dealer::seat_at(std::uint64_t place) const {
  const auto [rank, index] = seating_.seat_of(share_.stretch.begin + place);
  return {rank, index - seated_before_[rank]};
}

void Dealer::draw_hand() {
  dealt_ = 0;
  held_ = std::min<std::uint64_t>(hand_size, end_number_ - next_number_);
  permutation_.fill(next_number_, std::span(turns_).first(held_));
  next_number_ += held_;
  for (std::size_t at = 0; at < held_; ++at) {
    if (turns_[at] < skipped_) continue;
    seats_[at] = seat_at(turns_[at] - skipped_);
    share_.prefetch(seats_[at].rank == rank_ ? seats_[at].index : 0);
  }
}

void Dealer::deal(std::string_view record) {
  if (dealt_ == held_) draw_hand();
  const std::uint64_t turn = turns_[dealt_];
  if (turn >= skipped_) post_.send(seats_[dealt_].rank, seats_[dealt_].index, record);
  ++dealt_;
  const Stretch& stretch = share_.stretch;
  for (std::uint64_t repeat = turn; repeat < stretch.repeats; repeat += permutation_.count()) {
    const auto [rank, slot] = seat_at(stretch.records + repeat);
    post_.send(rank, slot, record);
  }
}

}  // namespace trun::loader
