#pragma once

#include <span>

#include "transport/agent_messages.hpp"

namespace trun {

/// A CPU that this process may use.
struct Cpu {
  std::uint32_t number;
  std::uint32_t numa_node;
};

/// For each rank, its CPUs; empty for one that is not bound. `cpus` has the threads of a core side
/// by side, and `gpu_nodes` the NUMA node of each rank's GPU where that is known.
[[nodiscard]] std::vector<std::vector<std::uint32_t>> share_cpus(
    Binding binding, std::span<const Cpu> cpus,
    std::span<const std::optional<std::uint32_t>> gpu_nodes);

/// The same for this host's ranks, from what /sys says.
[[nodiscard]] std::vector<std::vector<std::uint32_t>> cpus_of_ranks(const Start& start,
                                                                    std::span<const Gpu> gpus);

}  // namespace trun
