// Moves the launcher into the background for --detach.
#pragma once

#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// Forks. The parent gets its exit status once the ranks run, or the job has failed to start. The
/// child gets nothing, and arguments changed for a job without a terminal.
[[nodiscard]] std::optional<int> detach_job(const JobSpec& spec, LaunchOptions& options);

}  // namespace trun
