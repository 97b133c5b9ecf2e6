#include "orchestrator/agent/lease.hpp"

#include <algorithm>

namespace trun {
namespace {

// TCP doubles its pause between retries, so a cut can last twice its length. With heartbeats this
// frequent, a cut of a third of the timeout still ends well inside the lease.
constexpr int heartbeats_per_timeout = 10;
constexpr Duration heartbeat_interval_max = 10s;
constexpr Duration lease_before_survey = 60s;

}  // namespace

Lease::Lease(Instant now) : origin_(now), length_(lease_before_survey), end_(now + length_) {}

void Lease::begin(Duration length, Instant now) {
  length_ = length;
  end_ = now + length_;
  next_heartbeat_ = now + heartbeat_interval();
}

bool Lease::renew(const Heartbeat& echo) {
  if (!is_running() || echo.sent < resume_asked_at_) return false;
  // The launcher may answer ahead of a heartbeat that is held up, so echoes can come out of order.
  const Instant granted = origin_ + echo.sent + length_;
  end_ = state_ == State::held ? std::max(end_, granted) : granted;
  state_ = State::held;
  return true;
}

std::optional<Heartbeat> Lease::take_heartbeat(Instant now) {
  if (!is_running() || now < next_heartbeat_) return std::nullopt;
  next_heartbeat_ = now + heartbeat_interval();
  return Heartbeat{elapsed(origin_, now)};
}

void Lease::pause() {
  if (is_running()) state_ = State::paused;
}

void Lease::ask_to_resume(Instant now) {
  if (state_ != State::paused) return;
  state_ = State::resuming;
  resume_asked_at_ = elapsed(origin_, now);
  end_ = now + length_;
  next_heartbeat_ = now;
}

Instant Lease::next_tick() const {
  return is_running() ? std::min(end(), next_heartbeat_) : Instant::max();
}

Duration Lease::heartbeat_interval() const {
  return std::clamp(length_ / heartbeats_per_timeout, 1ms, heartbeat_interval_max);
}

}  // namespace trun
