// The table of ranks in trun status.
#pragma once

#include "orchestrator/job/status.hpp"
#include "transport/protocol/agent/role.hpp"

namespace trun {

/// Returns the heading of a column that numbers a role's ranks, such as "WORKER".
[[nodiscard]] std::string heading_for(const Role& role);

/// Returns a job's ranks within `columns`. Of many, only the odd ones and a few more are shown.
[[nodiscard]] std::string rank_table(const JobStatus& status, std::size_t columns);

}  // namespace trun
