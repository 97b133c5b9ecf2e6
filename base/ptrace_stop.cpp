#include "base/ptrace_stop.hpp"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdint>

namespace trun {

bool resume_if_traced(pid_t child, int wait_status) {
  if (!WIFSTOPPED(wait_status)) return false;
  // The kernel sends SIGTRAP at an exec for the tracer's sake, and it would kill the child.
  const std::intptr_t signal = WSTOPSIG(wait_status) == SIGTRAP ? 0 : WSTOPSIG(wait_status);
  ::ptrace(PTRACE_DETACH, child, nullptr, signal);
  return true;
}

}  // namespace trun
