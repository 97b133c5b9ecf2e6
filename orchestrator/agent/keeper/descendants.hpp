// Finds and ends every process below this one.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <set>
#include <vector>

#include "base/clock.hpp"

namespace trun {

struct Descendant {
  pid_t pid;
  pid_t group;
  pid_t parent;
};

/// Makes this process the parent of every descendant that loses its own, so that none can slip
/// away by forking twice or calling setsid.
void adopt_orphans();

/// Reads from /proc all processes below this one. Each comes after its parent.
[[nodiscard]] std::vector<Descendant> descendants();

/// Returns the process groups of the descendants, except for this process's own.
[[nodiscard]] std::set<pid_t> groups_of_descendants();

/// Sends SIGKILL to every descendant, and returns their pids.
std::vector<pid_t> kill_descendants_once();

/// A process that outlasts SIGKILL for this long is stuck in the kernel, or belongs to another
/// user.
inline constexpr Duration kill_patience = 10s;

using OnReaped = std::function<void(pid_t child, int wait_status, std::uint64_t peak_bytes)>;

/// Reaps the children that have exited, and tells whether any are left.
bool reap_children(const OnReaped& on_reaped);

/// Sends SIGKILL until no descendant is left. Returns those that outlast `kill_patience`.
std::vector<pid_t> kill_descendants(const OnReaped& on_reaped);

}  // namespace trun
