#include "worker/loader/shuffler.hpp"

#include "transport/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/dealer.hpp"

namespace trun::loader {
namespace {

struct Counts {
  Problem problem{};
  std::vector<std::uint64_t> records{};
  TRUN_FIELDS(problem, records)
};

[[noreturn]] void refuse_state(const Bookmark& start) {
  worker::refuse(formatted(
      "the state cannot be resumed: the data of round {} of epoch {} has changed since it was "
      "saved; restore the files, or begin the epoch without the state",
      start.round, start.epoch));
}

}  // namespace

Shuffler::Shuffler(Peers& peers, const DataSet& data, const Settings& settings, const Place& place)
    : peers_(peers),
      data_(data),
      settings_(settings),
      place_(place),
      seating_{settings.batch_size, peers.size()},
      format_(make_format(data.format(), settings.parquet)),
      // A quarter more than a share, for uneven blocks and the lines that run past their ends.
      reader_(data, *format_, place, settings.round_bytes / peers.size() * 5 / 4 + (1U << 20)) {}

Walk Shuffler::begin(const Bookmark& start) const {
  return {EpochOrder(data_, settings_.round_bytes, settings_.seed, start.epoch), start};
}

void Shuffler::advance(Walk& walk, Share& share) {
  share.stretch = {.begin = walk.position};
  share.stretch.problem = problem_of(peers_.rank(), [&] { shuffle_next(walk, share); });
  walk.position = share.stretch.end();
  walk.is_over = share.stretch.is_last =
      share.stretch.problem ||
      (walk.next.round >= walk.order.rounds() && padding_after(walk.position) == 0);
}

std::uint64_t Shuffler::padding_after(std::uint64_t position) const {
  const std::uint64_t batch = seating_.global_batch();
  return settings_.tail == TRUN_TAIL_PAD ? (batch - position % batch) % batch : 0;
}

/// Padding repeats the first records of the last round. Only if that has too few are the rounds
/// before it read again, and only if all have too few is a record repeated more than once.
void Shuffler::shuffle_next(Walk& walk, Share& share) {
  Stretch& stretch = share.stretch;
  const Bookmark start = stretch.start = walk.next;
  const std::uint64_t rounds = walk.order.rounds();
  const bool only_pads = start.round >= rounds;
  if (only_pads) {
    stretch.start = {start.epoch, rounds - 1};
    if (start.round > rounds || walk.rounds_repeated > 2 * rounds) refuse_state(start);
    if (padding_after(walk.position) == 0) return;
  }
  const std::uint64_t round = only_pads ? rounds - 1 - walk.rounds_repeated % rounds : start.round;
  const Tally tally = count(walk.order, round, share);
  if (!only_pads && start.offset > tally.records) refuse_state(start);
  stretch.records = only_pads ? 0 : tally.records - start.offset;
  if (only_pads || round + 1 == rounds) {
    const bool has_tried_all = ++walk.rounds_repeated >= rounds;
    stretch.repeats = padding_after(stretch.end());
    if (!has_tried_all || tally.records == 0) {
      stretch.repeats = std::min(stretch.repeats, tally.records);
    }
  }
  stretch.start.round_digest = deal(tally, walk.order.turns_of(round, tally.records), share);
  if (start.offset > 0 && start.round_digest != stretch.start.round_digest) refuse_state(start);
  walk.next = {start.epoch, std::min(start.round + 1, rounds)};
}

Shuffler::Tally Shuffler::count(const EpochOrder& order, std::uint64_t round, Share& share) {
  const std::vector<std::uint64_t> blocks = order.blocks_of(round);
  std::vector<DataSet::Located> located;
  std::vector<Chore> chores;
  for (const std::uint64_t number : blocks) {
    const auto& [file, index, block] = located.emplace_back(data_.locate(number));
    chores.push_back({data_.catalog().files[file].holders, block.end - block.begin});
  }
  const std::vector<Rank> readers = share_out(data_.catalog(), chores, round);
  std::vector<DataSet::Located> own;
  for (std::size_t at = 0; at < blocks.size(); ++at) {
    if (readers[at] == peers_.rank()) own.push_back(located[at]);
  }
  Counts counts;
  counts.problem = problem_of(peers_.rank(), [&] { counts.records = reader_.count(own, share); });

  std::vector<Counts> all;
  for (const std::string& message : peers_.allgather(worker::encode(counts))) {
    all.emplace_back(WireReader(message).read<Counts>()).problem.raise();
  }
  Tally tally;
  std::vector<std::size_t> taken(all.size());
  for (std::size_t at = 0; at < blocks.size(); ++at) {
    const std::uint64_t records = all[readers[at]].records.at(taken[readers[at]]++);
    if (readers[at] == peers_.rank()) tally.own.push_back({blocks[at], tally.records, records});
    tally.records += records;
    tally.bytes += chores[at].bytes;
  }
  return tally;
}

std::uint64_t Shuffler::deal(const Tally& tally, const Permutation& turns, Share& share) {
  Dealer dealer(peers_, seating_, turns, share, tally.bytes, data_.row_bytes());
  const Visit visit = [&dealer](std::string_view record) { dealer.deal(record); };
  Receipt own;
  own.problem = problem_of(peers_.rank(), [&] {
    for (std::size_t at = 0; at < tally.own.size(); ++at) {
      const OwnBlock& block = tally.own[at];
      place_.before_read();
      dealer.begin_block(block.first_record, block.records);
      own.digest += combine(block.number, reader_.read(at, share, visit));
    }
  });
  const Receipt all = dealer.finish(own);
  all.problem.raise();
  return all.digest;
}

}  // namespace trun::loader
