#include "worker/loader/shuffler.hpp"

#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/record_router.hpp"

namespace trun::loader {
namespace {

[[noreturn]] void refuse_state(const Bookmark& start) {
  worker::refuse(formatted(
      "the state cannot be resumed: the data of round {} of epoch {} has changed since it was "
      "saved; restore the files, or begin the epoch without the state",
      start.round, start.epoch));
}

}  // namespace

Shuffler::Shuffler(const ReadContext& context, const Bookmark& start)
    : context_(context),
      layout_{context.settings.batch_size, context.peers.size()},
      rounds_(context.data.open_shards() > 0 ? make_shard_rounds(context, start.epoch)
                                             : make_block_rounds(context, start.epoch)),
      next_(start) {}

void Shuffler::advance(Share& share) {
  share.span = {.begin = position_};
  share.span.error = catch_data_error(context_.peers.rank(), [&] { shuffle_next(share); });
  position_ = share.span.end();
  is_over_ = share.span.is_last =
      share.span.error.has_value() ||
      (next_.round >= rounds_->total() && padding_after(position_) == 0);
}

std::uint64_t Shuffler::padding_after(std::uint64_t position) const {
  const std::uint64_t batch = layout_.global_batch();
  return context_.settings.tail == TRUN_TAIL_PAD ? (batch - position % batch) % batch : 0;
}

/// Padding repeats the first records of the last round. Only if that has too few are other rounds
/// read again, and only if all have too few is a record repeated more than once.
void Shuffler::shuffle_next(Share& share) {
  if (!std::exchange(has_begun_, true)) {
    rounds_->go_to(next_, share);
    next_.shard_places = rounds_->shard_places();
  }
  RoundSpan& span = share.span;
  const Bookmark start = span.start = next_;
  const bool only_pads = start.round >= rounds_->total();
  if (only_pads) {
    span.start = {start.epoch, rounds_->total() - 1};
    span.next_shard_places = start.shard_places;
    if (start.round > rounds_->total() || rounds_repeated_ > 2 * rounds_->total())
      refuse_state(start);
    if (padding_after(position_) == 0) return;
  }
  const std::uint64_t round = only_pads ? rounds_->padding_round(rounds_repeated_) : start.round;
  const Tally tally = rounds_->count(round, share);
  if (!only_pads) {
    if (start.offset > tally.records) refuse_state(start);
    span.records = tally.records - start.offset;
    span.next_shard_places = rounds_->shard_places();
  }
  if (only_pads || round + 1 == rounds_->total()) {
    const bool has_tried_all = ++rounds_repeated_ >= rounds_->total();
    span.repeats = padding_after(span.end());
    if (!has_tried_all || tally.records == 0) {
      span.repeats = std::min(span.repeats, tally.records);
    }
  }
  span.start.round_digest =
      route(tally, turns_of(context_.settings.seed, start.epoch, round, tally.records), share);
  if (start.offset > 0 && start.round_digest != span.start.round_digest) refuse_state(start);
  next_ = {start.epoch, std::min(start.round + 1, rounds_->total()), 0, 0, span.next_shard_places};
}

std::uint64_t Shuffler::route(const Tally& tally, const Permutation& turns, Share& share) {
  RecordRouter router(context_.peers, layout_, turns, share, tally.bytes, data().row_bytes());
  const RecordVisitor visit = [&router](std::string_view record) { router.route(record); };
  Receipt own;
  own.error.set(catch_data_error(context_.peers.rank(), [&] {
    for (std::size_t at = 0; at < tally.own.size(); ++at) {
      const Tally::Run& run = tally.own[at];
      context_.location.before_read();
      router.begin_block(run.first_record, run.records);
      own.digest += combine(run.source, rounds_->read(at, share, visit));
    }
  }));
  const Receipt all = router.finish(own);
  all.error.throw_if_set();
  return all.digest;
}

}  // namespace trun::loader
