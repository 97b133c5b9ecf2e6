// Waits for other ranks.
#pragma once

#include <sched.h>

#include "worker/core/supervisor.hpp"
#include "worker/links/host_memory.hpp"
#include "worker/links/tcp_mesh.hpp"

namespace trun::worker {

/// A waiting rank spins for a moment, then offers its core to others, and then sleeps. Only a
/// sleeping rank reports its wait to the launcher.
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

  void note_all_entered() { supervisor_.note_all_entered(); }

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
