// The process that acts for the launcher on one host.
#pragma once

namespace trun {

/// Serves one launcher over stdin and stdout until the job is over on this host.
/// Returns the exit status.
/// With `is_capped`, it reads from `lease_cap_descriptor` how long its ranks may run at most.
int run_agent(bool is_capped);

/// A voter starts its agents with this argument, and writes Instants to this descriptor.
inline constexpr const char* capped_agent_argument = "--capped-agent";
inline constexpr int lease_cap_descriptor = 3;

}  // namespace trun
