#include "worker/loader/record_router.hpp"

namespace trun::loader {

RecordRouter::RecordRouter(Peers& peers, const BatchLayout& layout, const Permutation& turns,
                           Share& share, std::uint64_t round_bytes, std::uint64_t row_bytes)
    : rank_(peers.rank()),
      layout_(layout),
      permutation_(turns),
      share_(share),
      skipped_(turns.count() - share.span.records),
      exchange_(peers, share) {
  for (Rank rank{}; rank < peers.size(); ++rank) {
    routed_before_.push_back(layout.routed(rank, share.span.begin));
  }
  share.make_slots(layout.routed(rank_, share.span.end()) - routed_before_[rank_],
                   round_bytes / peers.size(), row_bytes);
}

void RecordRouter::begin_block(std::uint64_t first, std::uint64_t count) {
  next_number_ = first;
  end_number_ = first + count;
  computed_ = used_ = 0;
}

BatchLayout::Destination RecordRouter::destination_at(std::uint64_t place) const {
  const auto [rank, index] = layout_.destination_of(share_.span.begin + place);
  return {rank, index - routed_before_[rank]};
}

void RecordRouter::compute_destinations() {
  used_ = 0;
  computed_ = std::min<std::uint64_t>(lookahead, end_number_ - next_number_);
  permutation_.fill(next_number_, std::span(turns_).first(computed_));
  next_number_ += computed_;
  for (std::size_t at = 0; at < computed_; ++at) {
    if (turns_[at] < skipped_) continue;
    destinations_[at] = destination_at(turns_[at] - skipped_);
    share_.prefetch(destinations_[at].rank == rank_ ? destinations_[at].index : 0);
  }
}

void RecordRouter::route(std::string_view record) {
  if (used_ == computed_) compute_destinations();
  const std::uint64_t turn = turns_[used_];
  if (turn >= skipped_)
    exchange_.send(destinations_[used_].rank, destinations_[used_].index, record);
  ++used_;
  const RoundSpan& span = share_.span;
  for (std::uint64_t repeat = turn; repeat < span.repeats; repeat += permutation_.count()) {
    const auto [rank, slot] = destination_at(span.records + repeat);
    exchange_.send(rank, slot, record);
  }
}

}  // namespace trun::loader
