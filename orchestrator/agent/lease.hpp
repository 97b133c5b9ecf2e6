// The lease on which a host holds its ranks.
#pragma once

#include <algorithm>
#include <optional>

#include "transport/protocol/agent/lease.hpp"

namespace trun {

/// A lease runs from the sending of the last heartbeat that the launcher has echoed. So the
/// launcher knows its latest possible end, even if it can no longer reach the host.
class Lease {
 public:
  /// The agent has started, and waits for its first survey.
  explicit Lease(Instant now);

  /// The first survey has told the length. Heartbeats begin.
  void begin(Duration length, Instant now);
  /// Returns whether the echo has renewed the lease.
  [[nodiscard]] bool renew(const Heartbeat& echo);
  /// Returns the heartbeat that is due, if there is one.
  [[nodiscard]] std::optional<Heartbeat> take_heartbeat(Instant now);

  /// A paused lease neither ends nor lets ranks run.
  void pause();
  /// The order to resume may have been held up for so long that the ranks have been replaced. So
  /// the lease is held again only when a heartbeat sent from now on has been echoed.
  void ask_to_resume(Instant now);
  /// The lease ends by this time, whatever the launcher grants.
  void cap(Instant limit) { cap_ = limit; }
  /// This is final.
  void give_up() { state_ = State::given_up; }

  [[nodiscard]] bool is_held() const { return state_ == State::held; }
  [[nodiscard]] bool is_given_up() const { return state_ == State::given_up; }
  [[nodiscard]] Duration length() const { return length_; }
  /// Returns Instant::max() if the lease is paused or given up.
  [[nodiscard]] Instant end() const { return is_running() ? std::min(end_, cap_) : Instant::max(); }
  /// Returns the time of the next heartbeat or of the end, whichever comes first.
  [[nodiscard]] Instant next_tick() const;

 private:
  enum class State : std::uint8_t { held, paused, resuming, given_up };

  [[nodiscard]] bool is_running() const {
    return state_ == State::held || state_ == State::resuming;
  }
  [[nodiscard]] Duration heartbeat_interval() const;

  State state_ = State::held;
  Instant origin_;  ///< Heartbeats count their time from this.
  Duration length_;
  Instant end_;
  Instant cap_ = Instant::max();
  Instant next_heartbeat_ = Instant::max();
  Duration resume_asked_at_{};  ///< The echo of an earlier heartbeat proves nothing.
};

}  // namespace trun
