// The keeper is the parent of a host's ranks. It and the agent watch each other, and whichever
// outlives the other ends the job's processes. It has one thread and reads no network, so that as
// little as possible can go wrong in it.
#pragma once

#include <string_view>

namespace trun {

/// The keeper runs under this name, so that killing trun by name leaves it to clean up.
inline constexpr std::string_view keeper_name = "rank-keeper";
/// The agent starts trun's own binary with this argument, followed by the number of a socket.
inline constexpr std::string_view keeper_argument = "--keeper";

/// Takes a task and orders from `socket`, and returns 0 once no descendant is left.
int run_keeper(int socket);

}  // namespace trun
