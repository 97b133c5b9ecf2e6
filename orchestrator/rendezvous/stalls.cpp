#include "orchestrator/rendezvous/stalls.hpp"

#include <algorithm>
#include <array>

#include "transport/text.hpp"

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
  group.waits.erase(rank);
  report.description = printable(report.description);
  report.verdict.message = printable_lines(report.verdict.message);
  if (report.kind == Report::Kind::waiting || report.kind == Report::Kind::cut_off) {
    // A rank's clock runs on while the job is suspended; otherwise it reports well within this.
    const Instant since = now - std::min<Duration>(report.waited, 1s);
    group.waits[rank] = {std::move(report), since, now};
  } else if (report.kind == Report::Kind::vanished) {
    group.departed.try_emplace(rank, Departure{now});
  } else if (report.kind == Report::Kind::closed) {
    Departure& departure = group.departed[rank] = {now, report.position.entered};
    if (report.verdict.status != CallStatus::ok) departure.cause = std::move(report.verdict);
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
  for (auto& [id, group] : groups_) {
    std::map<Rank, Verdict> verdicts;
    for (const auto& [rank, wait] : group.waits) {
      if (verdicts.contains(rank)) continue;
      auto verdict = find_gone(group, rank, wait, now);
      if (const auto deadlock = verdict ? std::nullopt : find_deadlock(group, rank, round, now)) {
        verdict = deadlock;
        for (const Rank other : verdict->ranks) {
          if (group.waits.contains(other)) verdicts.emplace(other, *verdict);
          if (round && round->position_of(other)) judgement.round = verdict;
        }
      }
      if (!verdict) verdict = find_timeout(group, wait, now);
      if (!verdict) continue;
      for (const auto& [other, its] : group.waits) {
        if (other == rank || same_collective(its.report, wait.report)) {
          verdicts.emplace(other, *verdict);
        }
      }
    }
    for (auto& [rank, verdict] : verdicts) {
      const std::uint64_t serial = group.waits.extract(rank).mapped().report.serial;
      judgement.alarms.push_back({rank, id, {serial, std::move(verdict)}});
    }
  }
  if (round && !judgement.round) judgement.round = find_gone_from(*round, now);
  return judgement;
}

std::optional<Stalls::Stall> Stalls::longest(Instant now) const {
  const Group* its_group = nullptr;
  const Wait* oldest = nullptr;
  for (const auto& [id, group] : groups_) {
    for (const auto& [rank, wait] : group.waits) {
      if (oldest != nullptr && oldest->since <= wait.since) continue;
      its_group = &group;
      oldest = &wait;
    }
  }
  if (oldest == nullptr || now - oldest->since < settled) return std::nullopt;
  return Stall{oldest->report.description, oldest->since, missing(*its_group, *oldest)};
}

std::vector<Rank> Stalls::missing(const Group& group, const Wait& wait) const {
  std::vector<Rank> absent;
  for (Rank rank = 0; rank < plan_.world_size() && !wait.report.only_peer; ++rank) {
    const auto other = group.waits.find(rank);
    if (other == group.waits.end() || !same_collective(other->second.report, wait.report)) {
      absent.push_back(rank);
    }
  }
  if (absent.empty() && wait.report.peer) absent.push_back(*wait.report.peer);
  return absent;
}

std::optional<Verdict> Stalls::find_gone(const Group& group, Rank rank, const Wait& wait,
                                         Instant now) const {
  const Report& report = wait.report;
  const bool cut_off = report.kind == Report::Kind::cut_off;
  std::vector<Rank> gone;
  for (const auto& [other, departure] : group.departed) {
    const auto quiet = now - std::max(departure.when, wait.since);
    const bool nearby = plan_.ranks[other].node == plan_.ranks[rank].node;
    bool needed = false;
    if (cut_off && other == report.peer) {
      needed = true;
    } else if (report.only_peer) {
      needed = other == report.peer && quiet >= (nearby ? settled : departure_wait);
    } else {
      // One that died without a word may yet have done its part of this collective.
      needed =
          departure.completed ? *departure.completed < report.position.entered : quiet >= settled;
    }
    if (needed) gone.push_back(other);
  }
  if (!gone.empty()) return explain_gone(group, gone, report.description, now);
  if (cut_off && now - wait.reported >= explanation_wait) return report.verdict;
  return std::nullopt;
}

std::optional<Verdict> Stalls::explain_gone(const Group& group, std::span<const Rank> gone,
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
  return Verdict{
      CallStatus::peer_gone,
      formatted("{} cannot finish: {} {} without doing its part", call, plan_.describe(named),
                exited.empty() ? "closed its Worker or loader" : "exited"),
      named};
}

std::optional<Verdict> Stalls::find_deadlock(const Group& group, Rank rank, const Round& round,
                                             Instant now) const {
  const Wait& wait = group.waits.at(rank);
  const Report& report = wait.report;
  const auto disagree = [&](Rank other, const std::string& its_call) {
    return Verdict{CallStatus::mismatch,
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
    Verdict verdict = disagree(round->callers.front(), describe(round->signature));
    if (round->callers.size() < group.waits.size()) std::ranges::reverse(verdict.ranks);
    return verdict;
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
  if (other == group.waits.end() || now - other->second.since < proof) return std::nullopt;
  const Report& its = other->second.report;
  const bool needs_this_rank = its.only_peer
                                   ? its.peer == rank && its.description.starts_with("send ") ==
                                                             report.description.starts_with("send ")
                                   : its.position.entered > report.position.entered;
  return needs_this_rank ? std::optional(disagree(peer, its.description)) : std::nullopt;
}

std::optional<Verdict> Stalls::find_timeout(const Group& group, const Wait& wait,
                                            Instant now) const {
  const Duration timeout = wait.report.timeout.value_or(timeout_);
  if (timeout == 0ms || now - wait.since < std::max(timeout, settled)) return std::nullopt;
  const std::vector<Rank> absent = missing(group, wait);
  return Verdict{CallStatus::timeout,
                 formatted("{} timed out after {} waiting for {}", wait.report.description,
                           format_duration(timeout), describe_absent(plan_, absent)),
                 absent};
}

std::optional<Verdict> Stalls::find_gone_from(const Rendezvous::Waiting& round, Instant now) const {
  const auto group = groups_.find(round.positions.front().group);
  if (group == groups_.end()) return std::nullopt;
  std::vector<Rank> gone;
  std::ranges::copy_if(round.missing, std::back_inserter(gone),
                       [&](Rank rank) { return group->second.departed.contains(rank); });
  return explain_gone(group->second, gone, describe(round.signature), now);
}

}  // namespace trun
