#pragma once

#include <span>

#include "orchestrator/hosts/host.hpp"

namespace trun {

/// The nodes of the allocation that `environment` describes. Throws UsageError.
[[nodiscard]] HostList slurm_hosts(const Variables& environment);

[[nodiscard]] bool are_allocated(std::span<const Host> hosts, const Variables& environment);

}  // namespace trun
