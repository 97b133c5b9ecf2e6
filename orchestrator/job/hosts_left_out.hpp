// Says which listed hosts get no rank, and why.
#pragma once

#include <set>

#include "orchestrator/job/spec.hpp"
#include "orchestrator/plan/planner.hpp"

namespace trun {

/// Returns notes on the hosts that options have filtered out, and on those that the plan does not
/// need. `explained` are hosts that it could not have used.
[[nodiscard]] std::vector<std::string> describe_unused_hosts(const JobSpec& spec, const Plan& plan,
                                                             std::set<HostIndex> explained);

}  // namespace trun
