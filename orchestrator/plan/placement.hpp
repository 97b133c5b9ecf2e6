#pragma once

#include <span>

#include "orchestrator/plan/request.hpp"

namespace trun {

/// How many ranks a host takes.
struct Capacity {
  std::string host;
  std::uint32_t usual = 1;  ///< Before any host gets more than its share.
  std::uint32_t limit = ranks_per_host_max;
  std::size_t preference = 0;  ///< The number of `--prefer` rules that it meets.
};

/// The number of ranks for each host: all of them are placed, or UsageError is thrown.
[[nodiscard]] std::vector<std::uint32_t> place(std::span<const Capacity> hosts,
                                               const Request& request);

}  // namespace trun
