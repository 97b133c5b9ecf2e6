// Chooses the CPUs that each rank may run on.
#pragma once

#include <span>

#include "transport/protocol/agent/gpu.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {

/// A CPU that this process may use.
struct Cpu {
  std::uint32_t number;
  std::uint32_t numa_node;
};

/// Returns each rank's CPUs, or none for a rank that is not bound. `cpus` has the threads of a core
/// side by side, and `gpu_nodes` the NUMA node of each rank's GPU where that is known.
[[nodiscard]] std::vector<std::vector<std::uint32_t>> share_cpus(
    Binding binding, std::span<const Cpu> cpus,
    std::span<const std::optional<std::uint32_t>> gpu_nodes);

/// Does the same for this host's ranks, from what /sys says.
[[nodiscard]] std::vector<std::vector<std::uint32_t>> cpus_of_ranks(const Start& start,
                                                                    std::span<const Gpu> gpus);

}  // namespace trun
