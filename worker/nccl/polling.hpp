// Waits by polling, because a dead peer would hang a blocking wait for ever.
#pragma once

#include <thread>

#include "base/clock.hpp"

namespace trun::worker {

/// Returns once `is_done()`. Until then it calls `look(time waited)` every 20 ms, which may throw.
void poll_until(const auto& is_done, const auto& look) {
  // A sleep between polls costs under 1% once a call has lasted this long.
  constexpr Duration busy_time = 20ms;
  constexpr std::chrono::microseconds poll_interval{100};
  constexpr Duration look_interval = 20ms;
  if (is_done()) return;
  const Instant began = Clock::now();
  for (Instant last_look = began; !is_done();) {
    const Instant now = Clock::now();
    if (now - began < busy_time) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(poll_interval);
    }
    if (now - last_look < look_interval) continue;
    last_look = now;
    look(elapsed(began, now));
  }
}

}  // namespace trun::worker
