#include "orchestrator/rendezvous/stalls.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.hpp"

namespace trun {
namespace {

// Ranks report a wait after 100 ms. By this age, all that began it together have done so.
constexpr Duration settled = 250ms;
// A rank that closes its Worker is often failing, and its own exit tells more than its absence.
// The last bytes from another host also get this long to arrive.
constexpr Duration departure_wait = 1s;
// A rank whose link broke waits this long to hear that the other end has died.
constexpr Duration explanation_wait = 2s;
constexpr std::size_t text_bytes_max = 2000;

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const auto line : split(text, '\n')) lines.push_back(printable(line, text_bytes_max));
  return join(lines, "\n");
}

bool same_collective(const Report& a, const Report& b) {
  return !a.only_peer && !b.only_peer && a.position == b.position;
}

/// Tells whether `peer`, whom `rank` awaits in a send or a receive, in turn cannot go on without
/// it.
bool blocks_in_return(Rank rank, const Report& own, const Report& peer) {
  if (peer.on_gpu) return false;
  if (!peer.only_peer) return peer.position.entered > own.position.entered;
  const bool one_only_sends =
      (own.operation == OperationKind::send) != (peer.operation == OperationKind::send);
  return peer.peer == rank && !one_only_sends;
}

}  // namespace

std::string describe_absent(const Plan& plan, std::span<const Rank> missing) {
  return missing.empty() ? "the GPUs or the network, with every rank present"
                         : plan.describe(missing);
}

Stalls::Stalls(const Plan& plan, Duration timeout, Duration harmless_cut)
    : plan_(plan), timeout_(timeout), harmless_cut_(std::max(harmless_cut, departure_wait)) {}

void Stalls::report(Rank rank, Report report, Instant now) {
  if (report.kind == Report::Kind::failed || report.position.group == 0) return;
  const auto [entry, is_new] = groups_.try_emplace(report.position.group);
  Group& group = entry->second;
  if (is_new) {
    for (const auto& [gone, when] : exited_) group.departed[gone] = {when};
  }
  const auto earlier = group.waits.extract(rank);
  report.description = printable(report.description);
  report.result.message = printable_lines(report.result.message);
  if (report.kind == Report::Kind::waiting || report.kind == Report::Kind::cut_off) {
    // A rank's clock runs on while the job is suspended; otherwise it reports well within this.
    Wait wait{.report = {}, .since = now - std::min<Duration>(report.waited, 1s), .reported = now};
    if (earlier && earlier.mapped().report.serial == report.serial) {
      wait.since = earlier.mapped().since;
      wait.is_alarmed = earlier.mapped().is_alarmed;
      wait.gpu_arrived = earlier.mapped().gpu_arrived;
    }
    if (report.has_gpu_arrived == true && !wait.gpu_arrived) wait.gpu_arrived = now;
    wait.report = std::move(report);
    group.waits[rank] = std::move(wait);
  } else if (report.has_finished) {
    group.finished[rank] = report.position.entered;
  } else if (report.kind == Report::Kind::vanished) {
    group.departed.try_emplace(rank, Departure{now});
  } else if (report.kind == Report::Kind::closed) {
    Departure& departure = group.departed[rank] = {now, report.position.entered};
    if (report.result.status != CallStatus::ok) departure.cause = std::move(report.result);
  }
  if (group.departed.size() == plan_.world_size()) groups_.erase(entry);
}

void Stalls::rank_exited(Rank rank, Instant now) {
  exited_[rank] = now;
  for (auto& [id, group] : groups_) {
    group.waits.erase(rank);
    group.departed.try_emplace(rank, Departure{now});
  }
}

Stalls::Judgement Stalls::judge(const Round& round, Instant now) {
  Judgement judgement;
  for (const auto& [id, group] : groups_) judge_group(id, round, now, judgement);
  if (round && !judgement.round) judgement.round = find_gone_from(*round, now);
  return judgement;
}

void Stalls::judge_group(std::uint64_t id, const Round& round, Instant now, Judgement& judgement) {
  Group& group = groups_.at(id);
  // The ranks in one collective need the same ranks, so departures are searched once for all.
  std::set<std::uint64_t> collectives_searched;
  for (const auto& [rank, wait] : group.waits) {
    const Report& report = wait.report;
    if (wait.is_alarmed) continue;
    const bool is_first =
        report.only_peer || !collectives_searched.contains(report.position.entered);
    if (!report.only_peer) collectives_searched.insert(report.position.entered);

    std::optional<CallResult> result = find_gone(group, rank, wait, is_first, now);
    std::set<Rank> alarmed{rank};
    if (!result) {
      result = find_deadlock(group, rank, round, now);
      for (const Rank other : result ? result->ranks : std::vector<Rank>{}) {
        if (group.waits.contains(other)) alarmed.insert(other);
        if (round && round->position_of(other)) judgement.round = result;
      }
    }
    if (!result) result = find_timeout(group, rank, round, now);
    if (!result) continue;

    for (const auto& [other, its] : group.waits) {
      if (same_collective(its.report, report)) alarmed.insert(other);
    }
    judgement.alarms.push_back({.group = id, .result = std::move(*result)});
    for (const Rank other : alarmed) {
      Wait& its = group.waits.at(other);
      if (!its.is_alarmed) judgement.alarms.back().waits.push_back({other, its.report.serial});
      its.is_alarmed = true;
    }
  }
}

std::vector<Rank> Stalls::absent_from(const Round& round) const {
  const auto group = groups_.find(round.value().positions.front().group);
  if (group == groups_.end()) return without_followers(round->missing, Group{});
  const std::vector<Rank> absent = absent_ranks(group->second, round).behind_round();
  return without_followers(absent.empty() ? round->missing : absent, group->second);
}

std::optional<Stalls::Stall> Stalls::longest(const Round& round, Instant now) const {
  const Group* its_group = nullptr;
  const Wait* oldest = nullptr;
  Rank its_rank{};
  for (const auto& [id, group] : groups_) {
    for (const auto& [rank, wait] : group.waits) {
      if (wait.is_alarmed || (oldest != nullptr && oldest->since <= wait.since)) continue;
      its_group = &group;
      oldest = &wait;
      its_rank = rank;
    }
  }
  if (oldest == nullptr || now - oldest->since < settled) return std::nullopt;
  return Stall{
      oldest->report.operation, oldest->report.description, oldest->since,
      without_followers(absent_ranks(*its_group, round).behind_wait(its_rank), *its_group)};
}

AbsentRanks Stalls::absent_ranks(const Group& group, const Round& round) const {
  std::map<Rank, std::uint64_t> completed = group.finished;
  for (const auto& [rank, departure] : group.departed) {
    if (departure.completed) completed[rank] = *departure.completed;
  }
  return {plan_.world_size(), group.waits, std::move(completed), round};
}

std::vector<Rank> Stalls::without_followers(std::vector<Rank> absent, const Group& own) const {
  const Round no_round;
  for (const auto& [id, group] : groups_) {
    if (&group == &own) continue;
    const auto is_waiting = [&waits = group.waits](Rank rank) { return waits.contains(rank); };
    const auto first = std::ranges::find_if(absent, is_waiting);
    if (first == absent.end()) continue;
    const std::vector<Rank> awaited = absent_ranks(group, no_round).behind_wait(*first);
    if (awaited.empty() || !std::ranges::includes(absent, awaited)) continue;
    std::erase_if(absent, [&](Rank rank) {
      return is_waiting(rank) && !std::ranges::binary_search(awaited, rank);
    });
  }
  return absent;
}

std::optional<CallResult> Stalls::find_gone(const Group& group, Rank rank, const Wait& wait,
                                            bool searches_all, Instant now) const {
  const Report& report = wait.report;
  const bool cut_off = report.kind == Report::Kind::cut_off;
  std::vector<Rank> gone;
  auto [first, last] = std::pair(group.departed.begin(), group.departed.end());
  if (report.only_peer || !searches_all) {
    std::tie(first, last) = group.departed.equal_range(report.peer.value_or(rank));
  }
  for (const auto& [other, departure] : std::ranges::subrange(first, last)) {
    // What a departed rank has sent lies ready until this rank's GPU comes to the call.
    const bool is_gpu_behind =
        report.on_gpu && !departure.cause && !report.has_gpu_arrived.value_or(!departure.completed);
    const Instant still_since = std::max(departure.when, wait.gpu_arrived.value_or(wait.since));
    const auto quiet = is_gpu_behind ? Clock::duration() : now - still_since;
    const bool nearby = plan_.ranks[other].node == plan_.ranks[rank].node;
    bool needed = false;
    if (cut_off && other == report.peer) {
      needed = true;
    } else if (report.only_peer) {
      needed =
          other == report.peer && quiet >= (nearby && !report.on_gpu ? settled : departure_wait);
    } else {
      // A rank that died without a report may still have done its part of this collective.
      needed =
          departure.completed ? *departure.completed < report.position.entered : quiet >= settled;
    }
    if (needed) gone.push_back(other);
  }
  if (!gone.empty()) return explain_gone(group, gone, report.description, now);
  if (cut_off && now - wait.reported >= explanation_wait) return report.result;
  return std::nullopt;
}

std::optional<CallResult> Stalls::explain_gone(const Group& group, std::span<const Rank> gone,
                                               const std::string& call, Instant now) const {
  std::vector<Rank> exited;
  std::vector<Rank> closed;
  for (const Rank rank : gone) {
    const Departure& departure = group.departed.at(rank);
    if (departure.cause) return departure.cause;
    if (exited_.contains(rank)) {
      exited.push_back(rank);
    } else if (now - departure.when >= departure_wait) {
      closed.push_back(rank);
    }
  }
  if (exited.empty() && closed.empty()) return std::nullopt;
  const std::vector<Rank>& named = exited.empty() ? closed : exited;
  return CallResult{
      CallStatus::peer_gone,
      formatted("{} cannot finish: {} {} without doing its part", call, plan_.describe(named),
                exited.empty() ? "closed its Worker or loader" : "exited"),
      named};
}

std::optional<CallResult> Stalls::find_deadlock(const Group& group, Rank rank, const Round& round,
                                                Instant now) const {
  const Wait& wait = group.waits.at(rank);
  const Report& report = wait.report;
  // The GPU may still be running kernels that were queued before the call.
  if (report.on_gpu) return std::nullopt;
  const auto disagree = [&](Rank other, const std::string& its_call) {
    return CallResult{CallStatus::mismatch,
                      formatted("ranks disagree: {} called {}, but {} called {}",
                                plan_.describe(std::array{other}), its_call,
                                plan_.describe(std::array{rank}), report.description),
                      {rank, other}};
  };
  if (!report.only_peer) {
    if (!round) return std::nullopt;
    const Position& position = round->positions.front();
    const bool behind =
        position.group == report.position.group && position.entered < report.position.entered;
    if (!behind || now - wait.since < settled) return std::nullopt;
    CallResult result = disagree(round->callers.front(), describe(round->signature));
    if (round->callers.size() < group.waits.size()) std::ranges::reverse(result.ranks);
    return result;
  }
  // The peer's bytes may still be on their way, so both must have stood still for some time.
  const Rank peer = report.peer.value_or(rank);
  const Duration proof =
      plan_.ranks[peer].node == plan_.ranks[rank].node ? departure_wait : harmless_cut_;
  if (now - wait.since < proof) return std::nullopt;
  if (round && now - round->since >= proof) {
    const auto position = round->position_of(peer);
    if (position && position->group == report.position.group)
      return disagree(peer, describe(round->signature));
  }
  const auto other = group.waits.find(peer);
  if (other == group.waits.end() || other->second.is_alarmed || now - other->second.since < proof) {
    return std::nullopt;
  }
  const Report& its = other->second.report;
  if (!blocks_in_return(rank, report, its)) return std::nullopt;
  return disagree(peer, its.description);
}

std::optional<CallResult> Stalls::find_timeout(const Group& group, Rank rank, const Round& round,
                                               Instant now) const {
  const Wait& wait = group.waits.at(rank);
  const Duration timeout = wait.report.timeout.value_or(timeout_);
  if (timeout == 0ms || now - wait.since < std::max(timeout, settled)) return std::nullopt;
  const std::vector<Rank> absent =
      without_followers(absent_ranks(group, round).behind_wait(rank), group);
  const bool are_gpus_behind = !absent.empty() && std::ranges::all_of(absent, [&](Rank other) {
    return group.waits.contains(other) && group.waits.at(other).report.has_gpu_arrived == false;
  });
  return CallResult{CallStatus::timeout,
                    formatted("{} timed out after {} waiting for {}{}", wait.report.description,
                              format_duration(timeout), describe_absent(plan_, absent),
                              are_gpus_behind ? ", whose GPU is still busy with earlier work" : ""),
                    absent};
}

std::optional<CallResult> Stalls::find_gone_from(const Rendezvous::Waiting& round,
                                                 Instant now) const {
  const auto group = groups_.find(round.positions.front().group);
  if (group == groups_.end()) return std::nullopt;
  std::vector<Rank> gone;
  std::ranges::copy_if(round.missing, std::back_inserter(gone),
                       [&](Rank rank) { return group->second.departed.contains(rank); });
  return explain_gone(group->second, gone, describe(round.signature), now);
}

}  // namespace trun
