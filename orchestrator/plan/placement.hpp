// Decides how many ranks each host gets.
#pragma once

#include <span>

#include "orchestrator/plan/request.hpp"

namespace trun {

/// How many ranks a host takes.
struct Capacity {
  std::string host;
  std::uint32_t usual = 1;  ///< The host gets more only once every host has its usual number.
  std::uint32_t limit = ranks_per_host_max;
  std::size_t preference = 0;  ///< The host meets this many `--prefer` rules.
};

/// Returns the number of ranks for each host. Throws UsageError unless all ranks can be placed.
[[nodiscard]] std::vector<std::uint32_t> place(std::span<const Capacity> hosts,
                                               const PlanRequest& request);

}  // namespace trun
