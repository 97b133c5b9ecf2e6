// Gives a submitted job more hosts while it runs.
#pragma once

#include "orchestrator/client/job_finder.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// Gets each of the spec's hosts as ready as `trun submit` would have, starts a voter there, and
/// waits until the job counts it. Returns the exit status. Throws Error.
[[nodiscard]] int add_hosts(JobFinder& finder, const Record& record, const JobSpec& hosts,
                            const LaunchOptions& options);

}  // namespace trun
