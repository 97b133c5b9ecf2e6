#pragma once

#include <csignal>
#include <thread>

namespace trun::pool {

/// A thread that takes no signal, so that each one reaches the program's own threads.
[[nodiscard]] std::thread start_quiet_thread(auto body) {
  struct Blocked {
    Blocked() {
      sigset_t all{};
      sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };
  const Blocked blocked;
  return std::thread(std::move(body));
}

}  // namespace trun::pool
