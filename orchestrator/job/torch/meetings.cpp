#include "orchestrator/job/torch/meetings.hpp"

#include <algorithm>
#include <cmath>

namespace trun {
namespace {

// Clocks drift by well under a millisecond in so many exchanges.
constexpr std::size_t clock_samples_max = 16;

double seconds_between(std::int64_t from, std::int64_t to) {
  return static_cast<double>(static_cast<long double>(to) - static_cast<long double>(from)) / 1e9;
}

std::set<std::uint32_t> work_of(const TorchView::Member& member) {
  std::set<std::uint32_t> kinds;
  for (const auto& [id, group] : member.groups)
    kinds.insert(group.kinds.begin(), group.kinds.end());
  return kinds;
}

/// A pipeline's stages pass tensors from rank to rank, and may rightly differ in speed. There, only
/// a group of replicas of one stage shows a straggler.
bool has_replicas(const TorchView& view, TorchView::GroupId id, std::size_t world_size) {
  const std::vector<Rank>& members = view.groups[id].members;
  const std::set<std::uint32_t> work = work_of(view.ranks[members.front()]);
  return members.size() < world_size && std::ranges::all_of(
                                            members,
                                            [&](Rank rank) {
                                              const TorchView::Member& member = view.ranks[rank];
                                              return member.groups.contains(id) &&
                                                     !member.groups.at(id).uses_p2p &&
                                                     work_of(member) == work;
                                            });
}

}  // namespace

void RankClock::add(double sent, const TorchState& state, double received) {
  const double trip = received - sent - seconds_between(0, state.held);
  const Sample sample{trip - seconds_between(state.asked_at, state.answered_at),
                      (state.asked_at / 2) + (state.answered_at / 2), sent + (trip / 2)};
  // The host's clock has been set.
  if (is_known() &&
      std::abs(to_launcher(sample.rank_time) - sample.launcher_time) > sample.delay + delay())
    samples_.clear();
  samples_.push_back(sample);
  if (samples_.size() > clock_samples_max) samples_.pop_front();
  best_ = std::ranges::min(samples_, {}, &Sample::delay);
}

double RankClock::to_launcher(std::int64_t time) const {
  return best_.launcher_time + seconds_between(best_.rank_time, time);
}

void add_meetings(const TorchView& view, const std::vector<RankClock>& clocks,
                  const std::vector<Rank>& world, Stragglers& stragglers) {
  std::map<TorchView::GroupId, std::map<std::uint64_t, Meeting>> found;
  std::set<double> delays;
  double known_from = 0;
  bool is_pipeline = false;
  for (const Rank rank : world) {
    const TorchView::Member& member = view.ranks[rank];
    const RankClock& clock = clocks[rank];
    if (member.sight != TorchView::Member::Sight::listed || !clock.is_known()) continue;
    std::optional<double> first;
    for (const auto& [id, group] : member.groups) {
      is_pipeline = is_pipeline || group.uses_p2p;
      for (std::size_t at = 0; at < group.times.size(); ++at) {
        const double time = clock.to_launcher(group.times[at]);
        Meeting& meeting = found[id][group.sequences[at]];
        // Calls that are coalesced share their number.
        if (!meeting.arrivals.empty() && meeting.arrivals.back().second == rank) continue;
        meeting.arrivals.emplace_back(time, rank);
        meeting.kind = group.kinds[at];
        first = std::min(first.value_or(time), time);
      }
    }
    known_from = std::max(known_from, first.value_or(0));
    delays.insert(clock.delay());
  }
  std::vector<Meeting> meetings;
  for (auto& [id, by_sequence] : found) {
    const bool is_comparable = !is_pipeline || has_replicas(view, id, world.size());
    for (auto& [sequence, meeting] : by_sequence) {
      if (meeting.arrivals.size() != view.groups[id].members.size()) continue;
      std::ranges::sort(meeting.arrivals);
      meeting.is_comparable = is_comparable;
      meetings.push_back(std::move(meeting));
    }
  }
  // The part of the way that all hosts share shifts all clocks alike.
  if (!meetings.empty())
    stragglers.add(meetings, known_from, (*delays.rbegin() - *delays.begin()) / 2);
}

}  // namespace trun
