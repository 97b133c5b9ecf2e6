// ThreadSanitizer takes every clone for a fork, and a child that runs in its parent's memory then
// switches off the parent's checks of locks. So `spawn` is led past it, to glibc's other name.
#include <csignal>
#include <map>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);
extern "C" int clone_past_sanitizer(int (*body)(void*), void* stack, int flags,
                                    void* argument) asm("clone");

/// The sanitizer keeps the signal handlers in memory too, where the child resets them.
int clone_past_sanitizer(int (*body)(void*), void* stack, int flags, void* argument) {
  sigset_t all{};
  sigset_t before{};
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::map<int, struct sigaction> handlers;
  for (int number = SIGHUP; number <= SIGSYS; ++number) {
    if (number != SIGKILL && number != SIGSTOP) ::sigaction(number, nullptr, &handlers[number]);
  }
  const int child = __clone(body, stack, flags, argument);
  for (const auto& [number, handler] : handlers) {
    // Setting the default anew would discard a pending SIGCHLD.
    if (handler.sa_handler != SIG_DFL) ::sigaction(number, &handler, nullptr);
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return child;
}
