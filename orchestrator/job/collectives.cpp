#include "orchestrator/job/collectives.hpp"

#include <algorithm>
#include <array>

#include "orchestrator/rendezvous/protocol_1.hpp"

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

bool Collectives::arrive(Arrival arrival, Instant now, Actions& actions) {
  Rendezvous::Replies replies = rendezvous_.arrive(std::move(arrival), now);
  const bool is_complete = !replies.empty() && !replies.front().fetches &&
                           replies.front().result.status == CallStatus::ok;
  answer(std::move(replies), now, actions);
  return is_complete;
}

void Collectives::take_payload(FetchedPayload fetched, Instant now, Actions& actions) {
  answer(rendezvous_.take_payload(std::move(fetched)), now, actions);
}

void Collectives::withdraw(const Ticket& ticket, Instant now, Actions& actions) {
  failures_told_[ticket.rank].reset();  // An answer that was on its way has reached nobody.
  answer(rendezvous_.withdraw(ticket), now, actions);
}

void Collectives::rank_exited(Rank rank, Instant now, Actions& actions) {
  stalls_.rank_exited(rank, now);
  answer(rendezvous_.rank_exited(rank), now, actions);
}

void Collectives::report(RankReport news, Instant now, Actions& actions) {
  upgrade_protocol_1_report(news.report);
  const Report& report = news.report;
  const auto known = [this](Rank rank) { return rank < plan_.world_size(); };
  if (!known(report.peer.value_or(Rank{0})) || !std::ranges::all_of(report.result.ranks, known))
    return;
  if (report.kind != Report::Kind::cut_off && report.result.status != CallStatus::ok) {
    failures_told_[news.rank] = std::make_shared<const Told>(Told{report.result, now});
  }
  const bool urgent = report.kind == Report::Kind::cut_off;
  stalls_.report(news.rank, std::move(news.report), now);
  if (!urgent || now < next_urgent_judgement_) return;
  // A judgement looks at every rank, and all may be cut off at once. The next tick takes the rest.
  next_urgent_judgement_ = now + plan_.world_size() * std::chrono::microseconds(10);
  judge_stalls(now, actions);
}

void Collectives::judge_stalls(Instant now, Actions& actions) {
  Stalls::Judgement judgement = stalls_.judge(rendezvous_.waiting(), now);
  if (judgement.round) answer(rendezvous_.fail(*judgement.round), now, actions);
  for (const RankAlarm& alarm : judgement.alarms) {
    const auto told = std::make_shared<const Told>(Told{alarm.result, now});
    for (const Ticket& wait : alarm.waits) failures_told_[wait.rank] = told;
    for (auto& [host, waits] : by_host(alarm.waits)) {
      actions.emplace_back(
          action::Send{{host}, RankAlarm{alarm.group, std::move(waits), alarm.result}});
    }
  }
}

void Collectives::tick(Instant now, Actions& actions) {
  if (rendezvous_.is_overdue(now)) {
    answer(rendezvous_.time_out(stalls_.absent_from(rendezvous_.waiting())), now, actions);
  }
  judge_stalls(now, actions);
}

std::optional<WaitingStatus> Collectives::waiting(Instant now) const {
  auto wait = rendezvous_.waiting();
  if (auto stall = stalls_.longest(wait, now); stall && (!wait || stall->since < wait->since)) {
    return WaitingStatus{.name = std::string(stall->operation ? name_of(*stall->operation) : ""),
                         .description = stall->description,
                         .waited = elapsed(stall->since, now),
                         .missing = std::move(stall->missing)};
  }
  if (!wait) return std::nullopt;
  return WaitingStatus{.name = wait->signature.name,
                       .description = describe(wait->signature),
                       .waited = elapsed(wait->since, now),
                       .missing = stalls_.absent_from(wait)};
}

std::optional<Collectives::Cause> Collectives::cause_of_exit(Rank rank, int exit_code,
                                                             Instant now) const {
  const auto& told = failures_told_[rank];
  if (!told || now - told->when > blame_window) return std::nullopt;
  const CallResult& result = told->result;
  const Rank culprit = result.ranks.empty() ? rank : result.ranks.front();
  Failure failure{FailureKind::rank, exit_code, result.message, culprit,
                  plan_.node_of(culprit).name};
  if (result.status == CallStatus::mismatch) failure.exit_code = exit_status::collective;
  if (result.status == CallStatus::timeout) {
    failure.kind = FailureKind::timeout;
    failure.exit_code = exit_status::timeout;
    failure.reason += "\nread what the absent ranks last printed, or raise --barrier-timeout";
    if (result.ranks.empty()) {
      failure.rank.reset();
      failure.host.reset();
    }
  }
  return Cause{failure, result.status == CallStatus::peer_gone};
}

std::map<HostIndex, std::vector<Ticket>> Collectives::by_host(
    const std::vector<Ticket>& tickets) const {
  std::map<HostIndex, std::vector<Ticket>> parts;
  for (const Ticket& ticket : tickets) parts[plan_.node_of(ticket.rank).host].push_back(ticket);
  return parts;
}

void Collectives::answer(Rendezvous::Replies replies, Instant now, Actions& actions) {
  for (Rendezvous::Reply& reply : replies) {
    const auto told = reply.result.status == CallStatus::ok
                          ? nullptr
                          : std::make_shared<const Told>(Told{reply.result, now});
    for (const Ticket& ticket : reply.tickets) failures_told_[ticket.rank] = told;
    auto parts = by_host(reply.tickets);
    if (reply.payloads) {
      action::Send send{{}, ReleasePayloads{std::move(*reply.payloads)}};
      for (const auto& [host, tickets] : parts) send.hosts.push_back(host);
      actions.emplace_back(std::move(send));
    }
    for (auto& [host, tickets] : parts) {
      if (reply.fetches) {
        actions.emplace_back(action::Send{{host}, FetchPayloads{std::move(tickets)}});
      } else {
        actions.emplace_back(action::Send{{host}, Release{std::move(tickets), reply.result}});
      }
    }
  }
}

}  // namespace trun
