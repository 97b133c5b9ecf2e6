#include "orchestrator/rendezvous/absent_ranks.hpp"

#include <algorithm>
#include <functional>

namespace trun {

AbsentRanks::AbsentRanks(std::uint32_t world_size, const std::map<Rank, RankWait>& waits,
                         std::map<Rank, std::uint64_t> completed,
                         const std::optional<Rendezvous::Waiting>& round)
    : world_size_(world_size), waits_(waits), completed_(std::move(completed)), round_(round) {
  for (const auto& [rank, wait] : waits) latest_report_ = std::max(latest_report_, wait.reported);
}

const Report* AbsentRanks::wait_of(Rank rank) const {
  const auto entry = waits_.find(rank);
  if (entry == waits_.end()) return nullptr;
  const RankWait& wait = entry->second;
  // A rank can freeze while it waits. That shows once others have reported well after it was due.
  const std::optional<Duration>& interval = wait.report.repeats_after;
  const bool is_overdue = interval && latest_report_ - wait.reported > *interval * 2 + 500ms;
  return is_overdue ? nullptr : &wait.report;
}

bool AbsentRanks::is_past(Rank rank, const Position& position) const {
  if (const auto closed = completed_.find(rank); closed != completed_.end()) {
    if (closed->second >= position.entered) return true;
  }
  if (const Report* wait = wait_of(rank)) {
    // A send or a receive does not count as a collective.
    return wait->position.entered + (wait->only_peer ? 1 : 0) > position.entered;
  }
  const auto caller = round_ ? round_->position_of(rank) : std::nullopt;
  return caller && caller->group == position.group && caller->entered >= position.entered;
}

std::vector<Rank> AbsentRanks::needed_by(const Report& wait) const {
  if (wait.only_peer) return wait.peer ? std::vector{*wait.peer} : std::vector<Rank>{};
  std::vector<Rank> unseen;
  std::vector<Rank> gpus_behind;
  std::set<Rank> awaited;
  bool have_all_entered = false;
  for (Rank rank{}; rank < world_size_; ++rank) {
    const Report* other = wait_of(rank);
    if (is_past(rank, wait.position)) {
      // No rank finishes a collective before every rank has begun it. A loader's steps differ.
      have_all_entered = have_all_entered || wait.operation != OperationKind::loader;
    } else if (other != nullptr && other->position == wait.position) {
      have_all_entered = have_all_entered || other->have_all_entered;
      if (other->peer) awaited.insert(*other->peer);
      if (other->has_gpu_arrived == false) gpus_behind.push_back(rank);
    } else {
      unseen.push_back(rank);
    }
  }
  if (have_all_entered && !gpus_behind.empty()) return gpus_behind;
  // Once all have entered, a silent rank may have finished, unless some rank waits for its data.
  const auto is_awaited = [&](Rank rank) { return awaited.contains(rank); };
  if (have_all_entered && std::ranges::any_of(unseen, is_awaited)) {
    std::erase_if(unseen, std::not_fn(is_awaited));
  }
  unseen.insert(unseen.end(), gpus_behind.begin(), gpus_behind.end());
  return unseen;
}

std::vector<Rank> AbsentRanks::follow(std::vector<Rank> needed) const {
  std::vector<Rank> absent;
  std::vector<bool> is_visited(world_size_);
  std::set<std::uint64_t> collectives_followed;
  bool is_round_followed = false;
  while (!needed.empty()) {
    const Rank rank = needed.back();
    needed.pop_back();
    if (is_visited[rank]) continue;
    is_visited[rank] = true;
    std::vector<Rank> next;
    const Report* wait = wait_of(rank);
    if (wait != nullptr && wait->has_gpu_arrived != false) {
      if (wait->only_peer || !collectives_followed.contains(wait->position.entered)) {
        next = needed_by(*wait);
      }
      if (!wait->only_peer) collectives_followed.insert(wait->position.entered);
    } else if (wait == nullptr && round_ && round_->position_of(rank)) {
      if (!is_round_followed) next = round_->missing;
      is_round_followed = true;
    } else {
      absent.push_back(rank);
    }
    needed.insert(needed.end(), next.begin(), next.end());
  }
  std::ranges::sort(absent);
  return absent;
}

std::vector<Rank> AbsentRanks::behind_wait(Rank waiting) const {
  const Report& wait = waits_.at(waiting).report;
  if (wait.only_peer && wait.has_gpu_arrived == false) return {waiting};
  std::vector<Rank> needed = needed_by(wait);
  std::vector<Rank> absent = follow(needed);
  if (!absent.empty() || !round_ || wait.only_peer) return absent;
  // The waits form a circle, so the ranks that have made another call are the ones to name.
  std::erase_if(needed, [this](Rank rank) { return !round_->position_of(rank); });
  return needed;
}

std::vector<Rank> AbsentRanks::behind_round() const { return follow(round_.value().missing); }

}  // namespace trun
