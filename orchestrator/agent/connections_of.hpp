#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "transport/rank_messages.hpp"

namespace trun {

/// The ranks of which some process has a TCP connection to `port`, by what /proc shows.
[[nodiscard]] std::vector<Rank> ranks_connected_to(std::uint16_t port,
                                                   const std::map<Rank, pid_t>& ranks);

}  // namespace trun
