#include "orchestrator/job/collectives.hpp"

#include <algorithm>
#include <array>

#include "transport/text.hpp"

namespace trun {
namespace {

// A rank that lives this long after a failed collective has got over it.
constexpr Duration blame_window = 30s;

}  // namespace

Collectives::Collectives(const Plan& plan, const Timing& timing)
    : plan_(plan),
      rendezvous_(plan, timing.barrier_timeout),
      stalls_(plan, timing.barrier_timeout, timing.host_timeout / 3),
      failures_told_(plan.world_size()) {}

void Collectives::arrive(Arrival arrival, Instant now, Actions& actions) {
  answer(rendezvous_.arrive(std::move(arrival), now), now, actions);
}

void Collectives::withdraw(const Ticket& ticket, Instant now, Actions& actions) {
  answer(rendezvous_.withdraw(ticket), now, actions);
}

void Collectives::rank_exited(Rank rank, Instant now, Actions& actions) {
  stalls_.rank_exited(rank, now);
  answer(rendezvous_.rank_exited(rank), now, actions);
}

void Collectives::report(RankReport news, Instant now, Actions& actions) {
  const Report& report = news.report;
  const auto known = [this](Rank rank) { return rank < plan_.world_size(); };
  if (!known(report.peer.value_or(0)) || !std::ranges::all_of(report.verdict.ranks, known)) return;
  if (report.kind != Report::Kind::cut_off && report.verdict.status != CallStatus::ok) {
    failures_told_[news.rank] = std::make_shared<const Told>(Told{report.verdict, now});
  }
  const bool urgent = report.kind == Report::Kind::cut_off;
  stalls_.report(news.rank, std::move(news.report), now);
  if (urgent) judge_stalls(now, actions);
}

void Collectives::judge_stalls(Instant now, Actions& actions) {
  Stalls::Judgement judgement = stalls_.judge(rendezvous_.waiting(), now);
  if (judgement.round) answer(rendezvous_.fail(*judgement.round), now, actions);
  for (RankAlarm& alarm : judgement.alarms) {
    failures_told_[alarm.rank] = std::make_shared<const Told>(Told{alarm.alarm.verdict, now});
    const HostIndex host = plan_.node_of(alarm.rank).host;
    actions.emplace_back(action::Send{{host}, std::move(alarm)});
  }
}

void Collectives::tick(Instant now, Actions& actions) {
  answer(rendezvous_.tick(now), now, actions);
  judge_stalls(now, actions);
}

std::optional<WaitingStatus> Collectives::waiting(Instant now) const {
  auto wait = rendezvous_.waiting();
  if (auto stall = stalls_.longest(now); stall && (!wait || stall->since < wait->since)) {
    return WaitingStatus{.name = std::string(split(stall->description, ' ').front()),
                         .description = stall->description,
                         .waited = elapsed(stall->since, now),
                         .missing = std::move(stall->missing)};
  }
  if (!wait) return std::nullopt;
  return WaitingStatus{.name = wait->signature.name,
                       .description = describe(wait->signature),
                       .waited = elapsed(wait->since, now),
                       .missing = std::move(wait->missing)};
}

std::optional<Collectives::Cause> Collectives::cause_of_exit(Rank rank, int exit_code,
                                                             Instant now) const {
  const auto& told = failures_told_[rank];
  if (!told || now - told->when > blame_window) return std::nullopt;
  const Verdict& verdict = told->verdict;
  const Rank culprit = verdict.ranks.empty() ? rank : verdict.ranks.front();
  Failure failure{FailureKind::rank, exit_code, verdict.message, culprit,
                  plan_.node_of(culprit).name};
  if (verdict.status == CallStatus::mismatch) failure.exit_code = exit_status::collective;
  if (verdict.status == CallStatus::timeout) {
    failure.kind = FailureKind::timeout;
    failure.exit_code = exit_status::timeout;
    failure.reason += "\nread what the absent ranks last printed, or raise --barrier-timeout";
  }
  return Cause{failure, verdict.status == CallStatus::peer_gone};
}

void Collectives::answer(Rendezvous::Outcomes outcomes, Instant now, Actions& actions) {
  for (Rendezvous::Outcome& outcome : outcomes) {
    const auto told = outcome.verdict.status == CallStatus::ok
                          ? nullptr
                          : std::make_shared<const Told>(Told{outcome.verdict, now});
    std::vector<HostIndex> hosts;
    std::vector<Release> releases;
    for (const Ticket& ticket : outcome.tickets) {
      failures_told_[ticket.rank] = told;
      const HostIndex host = plan_.node_of(ticket.rank).host;
      if (hosts.empty() || hosts.back() != host) {
        hosts.push_back(host);
        releases.push_back({.verdict = outcome.verdict});
      }
      releases.back().tickets.push_back(ticket);
    }
    if (outcome.payloads) {
      actions.emplace_back(action::Send{hosts, ReleasePayloads{std::move(*outcome.payloads)}});
    }
    for (std::size_t at = 0; at < hosts.size(); ++at) {
      actions.emplace_back(action::Send{{hosts[at]}, std::move(releases[at])});
    }
  }
}

}  // namespace trun
