#include "orchestrator/succession/voter_machine.hpp"

#include <algorithm>

namespace trun {
namespace {

// SIGKILL takes effect within this time of the end of a grace.
constexpr Duration promise_margin = 500ms;
// Each voter campaigns this much later than the one before it in the list.
constexpr Duration turn_interval = 150ms;
constexpr Duration campaign_interval = 500ms;
// A head that has its result waits this long for members that have not taken it yet.
constexpr Duration farewell_wait = 1s;

}  // namespace

VoterMachine::VoterMachine(VoterId self, SharedState first, Duration lease, Duration grace,
                           Instant now)
    : self_(self),
      state_(std::move(first)),
      lease_(lease),
      grace_(grace),
      now_(now),
      term_(state_.stamp.term),
      voted_for_(state_.head),
      head_heard_(now),
      launcher_heard_(now) {
  if (!state_.voters.empty() && state_.head == self_) {
    leadership_.emplace(state_, outbox_, self_, term_, lease_, now);
  }
}

void VoterMachine::advance(Instant now) {
  now_ = now;
  if (leadership_ && now >= leadership_->deadline()) step_down();
}

Instant VoterMachine::tick(Instant now) {
  advance(now);
  check_end();
  if (end_) return Instant::max();
  if (leadership_) {
    // A launcher that is frozen must lose its place, as if its host were.
    const bool may_renew = ending_since_ || !is_head() || now - launcher_heard_ < lease_ / 4;
    if (!is_head()) launcher_heard_ = now;
    const Instant due = std::min(leadership_->tick(now, may_renew), leadership_->deadline());
    return ending_since_ ? std::min(due, *ending_since_ + farewell_wait) : due;
  }
  if (!lacks_head()) return head_heard_ + lease_;
  const Instant due = std::max(promise_end() + turn(), next_campaign_);
  if (now < due) return due;
  campaign(true);
  return leadership_ ? now : next_campaign_;
}

void VoterMachine::check_end() {
  if (end_) return;
  if (leadership_) {
    if (ending_since_ && is_committed() &&
        (leadership_->is_known_to_all(now_) || now_ >= *ending_since_ + farewell_wait)) {
      leadership_->announce_end(now_);
      end_ = End::finished;
    }
    return;
  }
  if (now_ < promise_end()) return;
  const auto has_ended = [this](const Member& member) {
    const auto since = refusing_since_.find(member.id);
    return member.id == self_ ||
           (since != refusing_since_.end() && now_ - since->second >= lease_ / 2);
  };
  const bool is_alone =
      std::ranges::all_of(state_.members, has_ended) && !is_majority(state_, {self_});
  if (wants_stop_ || is_alone || now_ >= head_heard_ + leases_of_patience * lease_) {
    end_ = state_.has_result ? End::finished : wants_stop_ ? End::stopped : End::gave_up;
  }
}

Instant VoterMachine::promise_end() const { return head_heard_ + lease_ + grace_ + promise_margin; }

Duration VoterMachine::turn() const {
  const std::vector<Member>& members = state_.members;
  if (members.empty()) return 0ms;
  const auto place_of = [&](VoterId id) {
    return std::ranges::find(members, id, &Member::id) - members.begin();
  };
  const auto count = std::ssize(members);
  const auto place = (place_of(self_) - place_of(state_.head) - 1 + 2 * count) % count;
  return std::min<Duration>(place * turn_interval, lease_);
}

void VoterMachine::receive(VoterId from, const VoterMessage& message, Instant now) {
  advance(now);
  if (end_) return;
  refusing_since_.erase(from);
  std::visit([&](const auto& each) { handle(from, each); }, message);
}

void VoterMachine::enter_term(std::uint64_t term) {
  if (term <= term_) return;
  step_down();
  term_ = term;
  voted_for_.reset();
  request_.reset();
  lease_end_ = Instant::min();
}

void VoterMachine::step_down() {
  if (!leadership_) return;
  head_heard_ = leadership_->last_ping();
  lease_end_ = leadership_->authority();
  committed_ = std::max(committed_, leadership_->committed());
  ending_since_.reset();
  leadership_.reset();
}

void VoterMachine::handle(VoterId from, const vote::Ping& ping) {
  if (ping.term < term_) {
    outbox_.emplace_back(from, vote::Ack{.term = term_});
    return;
  }
  enter_term(ping.term);
  voted_for_ = from;
  request_.reset();
  head_heard_ = now_;
  if (ping.state && ping.state->stamp > state_.stamp) state_ = *ping.state;
  committed_ = std::max(committed_, ping.committed);
  if (ping.is_over && state_.has_result) end_ = End::finished;
  outbox_.emplace_back(from, vote::Ack{term_, ping.sent, now_.time_since_epoch().count(),
                                       state_.stamp, wants_stop_});
}

void VoterMachine::handle(VoterId from, const vote::Ack& ack) {
  enter_term(ack.term);
  // An Ack without a ping's time only tells a deposed head of the term.
  if (!leadership_ || ack.term != term_ || ack.ping_sent == 0) return;
  leadership_->receive(from, ack, now_);
  if (ack.wants_stop) ask_to_stop(now_);
}

void VoterMachine::handle(VoterId /*from*/, const vote::Grant& grant) {
  if (grant.term != term_) return;
  lease_end_ = std::max(lease_end_, Instant(Clock::duration(grant.ack_sent)) + grant.length);
}

void VoterMachine::handle(VoterId from, const vote::Request& request) {
  const bool is_free = !leadership_ && now_ >= promise_end();
  const bool is_open =
      request.term > term_ || (request.term == term_ && voted_for_.value_or(from) == from);
  const bool is_granted = is_free && is_open && request.stamp >= state_.stamp;
  if (is_granted) next_campaign_ = std::max(next_campaign_, now_ + campaign_interval);
  if (is_granted && !request.is_trial) {
    enter_term(request.term);
    voted_for_ = from;
  }
  outbox_.emplace_back(from, vote::Answer{request.term, term_, request.is_trial, is_granted});
}

void VoterMachine::handle(VoterId from, const vote::Answer& answer) {
  if (!request_ || answer.term_asked != request_->term || answer.is_trial != request_->is_trial)
    return;
  if (answer.is_granted) {
    votes_.insert(from);
    count_votes();
  } else {
    enter_term(answer.own_term);
  }
}

void VoterMachine::campaign(bool is_trial) {
  // Two candidates that split the votes must not keep meeting.
  ++campaigns_;
  next_campaign_ =
      now_ + campaign_interval + Duration((self_ * 61 + campaigns_ * (self_ % 89) * 37) % 200);
  if (!is_trial) {
    enter_term(term_ + 1);
    voted_for_ = self_;
  }
  request_ = {is_trial ? term_ + 1 : term_, state_.stamp, is_trial};
  votes_ = {self_};
  for (const Member& member : state_.members) {
    if (member.id != self_) outbox_.emplace_back(member.id, *request_);
  }
  count_votes();
}

void VoterMachine::count_votes() {
  if (!is_majority(state_, votes_)) return;
  if (request_.value().is_trial) {
    campaign(false);
    return;
  }
  request_.reset();
  launcher_heard_ = now_;
  leadership_.emplace(state_, outbox_, self_, term_, lease_, now_);
}

void VoterMachine::note_refusal(VoterId member, bool refuses, Instant now) {
  if (refuses) {
    refusing_since_.try_emplace(member, now);
  } else {
    refusing_since_.erase(member);
  }
}

void VoterMachine::ask_to_stop(Instant now) {
  advance(now);
  wants_stop_ = true;
  if (leadership_ && !std::exchange(state_.is_stopped, true)) leadership_->publish(now);
}

void VoterMachine::publish(std::string progress, bool has_result, Instant now) {
  advance(now);
  if (!leadership_) return;
  state_.progress = std::move(progress);
  state_.has_result = has_result;
  leadership_->publish(now);
}

void VoterMachine::add_member(Member member, Instant now) {
  advance(now);
  if (!leadership_) return;
  const auto same = std::ranges::find_if(
      state_.members, [&](const Member& each) { return each.is_on(member.host); });
  if (same == state_.members.end()) {
    state_.members.push_back(std::move(member));
  } else if (same->id != self_ || member.id == self_) {
    same->id = member.id;
    same->endpoint = std::move(member.endpoint);
  }
  leadership_->publish(now);
}

void VoterMachine::note_launcher_gone(Instant now) {
  advance(now);
  if (leadership_ && state_.has_result) {
    ending_since_ = now;
  } else {
    step_down();
  }
}

StateStamp VoterMachine::committed() const {
  return leadership_ ? std::max(committed_, leadership_->committed()) : committed_;
}

bool VoterMachine::is_head() const {
  return leadership_ && leadership_->authority() > now_ && leadership_->committed().term == term_;
}

Instant VoterMachine::lease_end() const {
  return leadership_ ? leadership_->authority() : lease_end_;
}

bool VoterMachine::is_heard(VoterId member) const {
  if (member == self_) return true;
  return leadership_ && !refusing_since_.contains(member) && leadership_->is_heard(member, now_);
}

}  // namespace trun
