// What trun asks of the Slurm allocation that it runs in.
#pragma once

#include "transport/protocol/agent/common.hpp"

namespace trun {

/// Returns each node's --gres for its step, or none if the job's own will do. Throws Error.
[[nodiscard]] Variables find_gres_for_steps();

/// Tells whether the allocation is this machine alone, and srun is missing, as in a container.
[[nodiscard]] bool is_alone_without_srun();

}  // namespace trun
