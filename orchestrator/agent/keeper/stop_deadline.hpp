// The moment at which ranks that were told to stop are killed.
#pragma once

#include <algorithm>
#include <optional>

#include "base/clock.hpp"

namespace trun {

/// Counts down a stop's grace. The keeper and its agent each keep one, so that either can end the
/// ranks on time. A grace does not run during a pause.
class StopDeadline {
 public:
  /// A later call can only shorten the grace. A stop without any grace also ends a pause.
  void stop_within(Duration grace, Instant now) {
    kill_at_ = std::min(kill_at_, paused_at_.value_or(now) + grace);
    if (grace == 0ms) paused_at_.reset();
  }

  /// It is too late for a pause once the grace is over.
  void pause(Instant now) {
    if (!paused_at_ && now < kill_at_) paused_at_ = now;
  }

  void resume(Instant now) {
    if (paused_at_ && is_stopping()) kill_at_ += now - *paused_at_;
    paused_at_.reset();
  }

  [[nodiscard]] bool is_stopping() const { return kill_at_ != Instant::max(); }
  [[nodiscard]] bool is_paused() const { return paused_at_.has_value(); }
  /// Returns Instant::max() before a stop and during a pause.
  [[nodiscard]] Instant kill_at() const { return paused_at_ ? Instant::max() : kill_at_; }

 private:
  Instant kill_at_ = Instant::max();
  std::optional<Instant> paused_at_;
};

}  // namespace trun
