// Hands a job to its hosts.
#pragma once

#include "orchestrator/head/messages.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// Gets every host ready, starts their voters, and leaves a record here that points to them.
/// Returns the exit status. It has said all about a failure. Throws Error.
[[nodiscard]] int hand_over(const JobSpec& spec, LaunchOptions options,
                            std::optional<TaskFiles> task_files);

}  // namespace trun
