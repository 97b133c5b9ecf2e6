#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace trun {

struct Descendant {
  pid_t pid;
  pid_t group;
  pid_t parent;
};

/// Makes this process the parent of every descendant that loses its own, so that none can slip
/// away by forking twice or calling setsid.
void adopt_orphans();

/// All processes below this one, from /proc, each after its parent.
[[nodiscard]] std::vector<Descendant> descendants();

using OnReaped = std::function<void(pid_t child, int wait_status, std::uint64_t peak_bytes)>;

/// Reaps the children that have exited, and tells whether any are left.
bool reap_children(const OnReaped& on_reaped);

/// Sends SIGKILL until no descendant is left. Returns those that outlast ten seconds of that.
std::vector<pid_t> kill_descendants(const OnReaped& on_reaped);

}  // namespace trun
