#include "orchestrator/job/worlds.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

void put_in_world(std::uint32_t index, std::span<Action> actions) {
  for (Action& action : actions) {
    auto* send = std::get_if<action::Send>(&action);
    if (send == nullptr) continue;
    const Encoded encoded = encode_to_agent(send->message);
    send->message = InWorld{index, encoded.lane, *encoded.bytes};
  }
}

}  // namespace

void check_rank(const Plan& plan, HostIndex host, Rank rank) {
  if (rank >= plan.world_size() || plan.node_of(rank).host != host) {
    throw ProtocolError(formatted("rank {} is not on this host", rank));
  }
}

Worlds::Worlds(Context& context, const Plan& plan, const std::vector<std::uint16_t>& master_ports,
               std::function<void()> on_activity)
    : context_(context), plan_(plan), on_activity_(std::move(on_activity)) {
  if (plan.worlds.empty()) worlds_.emplace_back(context, plan, master_ports.front());
  for (const Plan& world : plan.worlds)
    worlds_.emplace_back(context, world, master_ports.at(worlds_.size()));
  for (World& world : worlds_) world.job_ranks.resize(world.plan.world_size());
  for (Rank rank{}; rank < plan.world_size(); ++rank) {
    const auto [index, inner] = locate(rank);
    worlds_[index].job_ranks[inner] = rank;
  }
}

std::pair<std::uint32_t, Rank> Worlds::locate(Rank rank) const {
  if (plan_.worlds.empty()) return {0, rank};
  return {plan_.ranks[rank].role, Rank{plan_.ranks[rank].index_in_role}};
}

void Worlds::within(std::uint32_t index, const std::function<void(World&)>& deed) {
  const std::size_t actions = context_.actions.size();
  const std::size_t releases = release_after_save_.size();
  deed(worlds_[index]);
  if (plan_.worlds.empty()) return;
  put_in_world(index, std::span(context_.actions).subspan(actions));
  put_in_world(index, std::span(release_after_save_).subspan(releases));
}

bool Worlds::receive(HostIndex host, FromAgent& message) {
  if (plan_.worlds.empty()) return serve(worlds_.front(), host, message);
  const auto* outer = std::get_if<InWorld>(&message);
  if (outer == nullptr || outer->world >= worlds_.size()) return false;
  FromAgent inner = decode_from_agent(outer->message);
  bool is_known = false;
  within(outer->world, [&](World& world) { is_known = serve(world, host, inner); });
  return is_known;
}

bool Worlds::serve(World& world, HostIndex host, FromAgent& message) {
  const Instant now = context_.now;
  Actions& actions = context_.actions;
  bool is_known = true;
  std::visit(Overloaded{
                 [&](StoreState& state) { world.store.update(state); },
                 [&](StoreClients& clients) { world.store.receive(host, clients); },
                 [&](Arrivals& batch) { arrive(world, host, std::move(batch)); },
                 [&](FetchedPayload& fetched) {
                   check_rank(world.plan, host, fetched.ticket.rank);
                   world.collectives.take_payload(std::move(fetched), now, actions);
                 },
                 [&](Withdrawal& withdrawal) {
                   check_rank(world.plan, host, withdrawal.ticket.rank);
                   world.collectives.withdraw(withdrawal.ticket, now, actions);
                 },
                 [&](RankReport& news) {
                   check_rank(world.plan, host, news.rank);
                   if (news.report.kind == Report::Kind::progress) {
                     on_activity_();
                   } else {
                     world.collectives.report(std::move(news), now, actions);
                   }
                 },
                 [&](auto&) { is_known = false; },
             },
             message);
  return is_known;
}

void Worlds::arrive(World& world, HostIndex host, Arrivals batch) {
  for (Arrival& arrival : batch.arrivals) {
    check_rank(world.plan, host, arrival.ticket.rank);
    const bool ends_save =
        arrival.call.signature.collective == Collective::checkpoint && context_.spec.checkpoints;
    Actions answers;
    const bool is_complete = world.collectives.arrive(std::move(arrival), context_.now, answers);
    if (!answers.empty()) on_activity_();
    std::ranges::move(answers, std::back_inserter(ends_save && is_complete ? release_after_save_
                                                                           : context_.actions));
  }
}

void Worlds::rank_exited(Rank rank) {
  const std::pair place = locate(rank);
  within(place.first, [&](World& world) {
    world.collectives.rank_exited(place.second, context_.now, context_.actions);
  });
}

void Worlds::tick(bool is_stopping) {
  for (std::uint32_t index = 0; index < worlds_.size(); ++index) {
    within(index, [&](World& world) {
      world.collectives.tick(context_.now, context_.actions);
      if (!is_stopping) world.store.tick();
    });
  }
}

std::optional<WaitingStatus> Worlds::waiting() const {
  std::optional<WaitingStatus> longest;
  for (const World& world : worlds_) {
    auto wait = world.collectives.waiting(context_.now);
    if (!wait) wait = world.store.waiting();
    if (!wait || (longest && longest->waited >= wait->waited)) continue;
    for (Rank& rank : wait->missing) rank = world.job_ranks[rank];
    std::ranges::sort(wait->missing);
    longest = std::move(wait);
  }
  return longest;
}

std::optional<Collectives::Cause> Worlds::cause_of_exit(Rank rank, int exit_code) const {
  const auto [index, inner] = locate(rank);
  const World& world = worlds_[index];
  auto cause = world.collectives.cause_of_exit(inner, exit_code, context_.now);
  if (cause && cause->failure.rank) cause->failure.rank = world.job_ranks[*cause->failure.rank];
  return cause;
}

std::string Worlds::dropped() const {
  for (const World& world : worlds_) {
    if (!world.store.dropped().empty()) return world.store.dropped();
  }
  return "";
}

}  // namespace trun
