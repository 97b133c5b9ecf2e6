#include "worker/cpu/waiter.hpp"

namespace trun::worker {
namespace {

constexpr Duration look_interval = 20ms;
// Nothing sleeps on sockets and memory at once, so such a wait looks at memory this often.
constexpr Duration mixed_interval = 1ms;

}  // namespace

void Waiter::sleep_until(const std::function<bool()>& ready,
                         const std::function<Wakeups()>& wakeups, Instant began) {
  for (Instant last_look = began;;) {
    Wakeups awaited = wakeups();
    if (!awaited.sockets.empty()) {
      const Duration limit = awaited.neighbours.empty() ? look_interval : mixed_interval;
      ::poll(awaited.sockets.data(), awaited.sockets.size(), static_cast<int>(limit.count()));
    } else if (memory_->sleep(awaited.neighbours, look_interval, ready)) {
      break;
    }
    const Instant now = Clock::now();
    const bool looks = now - last_look >= look_interval;
    if (looks && mesh_ != nullptr) mesh_->serve();
    if (ready()) break;
    if (!looks) continue;
    last_look = now;
    supervisor_.still_waiting(elapsed(began, now), awaited.peer);
  }
  supervisor_.resumed();
}

}  // namespace trun::worker
