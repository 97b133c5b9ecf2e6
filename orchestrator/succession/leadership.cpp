#include "orchestrator/succession/leadership.hpp"

#include <algorithm>
#include <utility>

namespace trun {
namespace {

constexpr int pings_per_lease = 10;
// Until a new head has its authority, lost pings are repeated this soon.
constexpr Duration first_ping_interval = 100ms;
// With two voters the head needs only itself, so nothing is gained by removing one of them.
constexpr std::size_t voters_min = 2;

}  // namespace

bool is_majority(const SharedState& state, const std::set<VoterId>& some) {
  const auto is_majority_of = [&](const std::vector<VoterId>& voters) {
    const auto count = std::ranges::count_if(voters, [&](VoterId id) { return some.contains(id); });
    return 2 * static_cast<std::size_t>(count) > voters.size();
  };
  return is_majority_of(state.voters) &&
         (state.old_voters.empty() || is_majority_of(state.old_voters));
}

Leadership::Leadership(SharedState& state, Outbox& outbox, VoterId self, std::uint64_t term,
                       Duration lease, Instant now)
    : state_(state), outbox_(outbox), self_(self), lease_(lease), began_(now) {
  state_.stamp.term = term;
  state_.head = self;
  publish(now);
}

Instant Leadership::tick(Instant now, bool may_renew) {
  const Duration usual = std::max(lease_ / pings_per_lease, 1ms);
  const Duration interval = now - began_ < usual ? std::min(usual, first_ping_interval) : usual;
  if (now < last_ping_ + interval) return last_ping_ + interval;
  if (may_renew) ping(now);
  return now + interval;
}

void Leadership::publish(Instant now) {
  ++state_.stamp.serial;
  ping(now);
}

void Leadership::announce_end(Instant now) { ping(now, true); }

void Leadership::ping(Instant now, bool is_over) {
  last_ping_ = now;
  followers_[self_] = {now, now, state_.stamp};
  for (const Member& member : state_.members) {
    if (member.id == self_) continue;
    vote::Ping ping{state_.stamp.term, now.time_since_epoch().count(), {}, committed_, is_over};
    if (followers_[member.id].stamp != state_.stamp) ping.state = state_;
    outbox_.emplace_back(member.id, std::move(ping));
  }
  count_acks(now);
}

void Leadership::receive(VoterId from, const vote::Ack& ack, Instant now) {
  Follower& follower = followers_[from];
  follower.ping_sent = std::max(follower.ping_sent, Instant(Clock::duration(ack.ping_sent)));
  follower.heard = now;
  follower.stamp = std::max(follower.stamp, ack.stamp);
  count_acks(now);
  if (authority_ <= now) return;
  outbox_.emplace_back(from, vote::Grant{state_.stamp.term, ack.sent, elapsed(now, authority_)});
}

template <class Value>
Value Leadership::reached_by_half(Value Follower::* field) {
  const auto among = [&](const std::vector<VoterId>& voters) {
    std::vector<Value> values;
    values.reserve(voters.size());
    for (const VoterId voter : voters) values.push_back(followers_[voter].*field);
    std::ranges::sort(values);
    return values[values.size() / 2];
  };
  const Value value = among(state_.voters);
  return state_.old_voters.empty() ? value : std::min(value, among(state_.old_voters));
}

void Leadership::count_acks(Instant now) {
  authority_ = std::max(authority_, reached_by_half(&Follower::ping_sent) + lease_);
  // What an earlier head wrote counts only together with something of this term.
  const StateStamp held = reached_by_half(&Follower::stamp);
  if (held.term != state_.stamp.term) return;
  const bool is_news = held > committed_;
  committed_ = std::max(committed_, held);
  if (committed_ == state_.stamp && change_voters(now)) {
    publish(now);
  } else if (is_news) {
    ping(now);
  }
}

bool Leadership::change_voters(Instant now) {
  if (!state_.old_voters.empty()) {
    state_.old_voters.clear();
    return true;
  }
  std::vector<VoterId> voters = state_.voters;
  const auto is_newcomer = [&](const Member& member) {
    return std::ranges::count(voters, member.id) == 0 && is_heard(member.id, now);
  };
  const auto is_gone = [&](VoterId voter) {
    const Instant heard = std::max(followers_[voter].heard, began_);
    return voter != self_ && now - heard > 2 * lease_;
  };
  if (const auto newcomer = std::ranges::find_if(state_.members, is_newcomer);
      newcomer != state_.members.end()) {
    voters.push_back(newcomer->id);
  } else if (const auto gone = std::ranges::find_if(voters, is_gone);
             gone != voters.end() && voters.size() > voters_min) {
    voters.erase(gone);
  } else {
    return false;
  }
  state_.old_voters = std::exchange(state_.voters, std::move(voters));
  return true;
}

bool Leadership::is_heard(VoterId member, Instant now) const {
  const auto follower = followers_.find(member);
  return follower != followers_.end() && follower->second.heard > now - lease_ / 2;
}

bool Leadership::is_known_to_all(Instant now) const {
  return std::ranges::all_of(state_.members, [&](const Member& member) {
    return !is_heard(member.id, now) || followers_.at(member.id).stamp == state_.stamp;
  });
}

}  // namespace trun
