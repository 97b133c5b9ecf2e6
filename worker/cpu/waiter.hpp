#pragma once

#include <sched.h>

#include "transport/links/host_memory.hpp"
#include "transport/links/tcp_mesh.hpp"
#include "worker/core/supervisor.hpp"

namespace trun::worker {

/// How a rank waits: it spins for a moment, then offers its core to others, then sleeps. Only a
/// sleeping rank looks to the launcher.
class Waiter {
 public:
  /// `crowded` means that ranks outnumber cores. `memory` and `mesh` may be null.
  Waiter(Supervisor& supervisor, const HostMemory* memory, TcpMesh* mesh, bool crowded)
      : supervisor_(supervisor), memory_(memory), mesh_(mesh), spins_(crowded ? 0 : 100) {}

  /// Calls `ready` until it holds, and not again after that. `wakeups` says what to sleep on.
  void until(const auto& ready, const auto& wakeups) {
    for (int spin = 0; spin <= spins_; ++spin) {
      if (ready()) return;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    const Instant began = Clock::now();
    do {
      ::sched_yield();
      if (ready()) return;
    } while (Clock::now() - began < yield_time);
    sleep_until(ready, wakeups, began);
  }

 private:
  /// Waking a sleeper costs tens of microseconds, which matters little after this long.
  static constexpr std::chrono::microseconds yield_time{500};

  void sleep_until(const std::function<bool()>& ready, const std::function<Wakeups()>& wakeups,
                   Instant began);

  Supervisor& supervisor_;
  const HostMemory* memory_;
  TcpMesh* mesh_;
  int spins_;
};

}  // namespace trun::worker
