// Takes the hosts from a Slurm allocation.
#pragma once

#include <span>

#include "orchestrator/hosts/host.hpp"

namespace trun {

/// Returns the nodes of the allocation that `environment` describes. Throws UsageError.
[[nodiscard]] HostList slurm_hosts(const Variables& environment);

[[nodiscard]] bool are_allocated(std::span<const Host> hosts, const Variables& environment);

/// Tells whether the job counts its GPUs for each task or in all. A step on one node would inherit
/// that.
[[nodiscard]] bool needs_gres_for_steps(const Variables& environment);
/// Returns each node's value for srun's --gres, from what `scontrol --details show job` has
/// printed.
[[nodiscard]] Variables gres_by_node(std::string_view details);

}  // namespace trun
