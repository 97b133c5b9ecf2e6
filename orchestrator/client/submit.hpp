// Hands a job to its hosts, and gives a running one more of them.
#pragma once

#include "orchestrator/client/job_finder.hpp"
#include "orchestrator/head/messages.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// Gets every host ready, starts their voters, and leaves a record here that points to them.
/// Returns the exit status. It has said all about a failure. Throws Error.
[[nodiscard]] int hand_over(const JobSpec& spec, LaunchOptions options,
                            std::optional<TaskFiles> task_files);

/// Starts a voter on each of the spec's hosts, and waits until the job counts them. Returns the
/// exit status. Throws Error.
[[nodiscard]] int add_hosts(JobFinder& finder, const Record& record, const JobSpec& hosts,
                            const LaunchOptions& options);

}  // namespace trun
