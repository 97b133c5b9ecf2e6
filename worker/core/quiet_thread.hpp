#pragma once

#include <csignal>
#include <thread>

namespace trun::worker {

/// A thread that takes no signal but its own faults, and so leaves the rest to the program.
[[nodiscard]] std::thread start_quiet_thread(auto body) {
  struct Blocked {
    Blocked() {
      sigset_t all{};
      sigfillset(&all);
      // A blocked fault kills the process without running a crash reporter's handler.
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };
  const Blocked blocked;
  return std::thread(std::move(body));
}

}  // namespace trun::worker
