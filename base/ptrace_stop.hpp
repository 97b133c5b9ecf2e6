// Lets a child run on that has asked its parent to trace it.
#pragma once

#include <sys/types.h>

namespace trun {

/// After PTRACE_TRACEME, each signal stops the child, and waitpid reports that where it would
/// otherwise report only exits. For such a status this ends the tracing, passes the signal on and
/// returns true.
[[nodiscard]] bool resume_if_traced(pid_t child, int wait_status);

}  // namespace trun
