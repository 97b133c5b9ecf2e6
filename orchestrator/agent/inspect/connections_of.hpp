// Finds which ranks are connected to a port, so that trun can say who has not reached PyTorch's
// store.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// Returns the ranks that have a process with a TCP connection to `port`, according to /proc.
[[nodiscard]] std::vector<Rank> ranks_connected_to(std::uint16_t port,
                                                   const std::map<Rank, pid_t>& ranks);

}  // namespace trun
