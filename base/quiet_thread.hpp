// Starts background threads, which must not take the signals that are meant for the main one.
#pragma once

#include <csignal>
#include <thread>

namespace trun {

/// Starts a thread that blocks every signal except its own faults.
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

}  // namespace trun
