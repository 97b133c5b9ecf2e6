// trun check: tests hosts and their links before a job.
#pragma once

#include "orchestrator/check/findings.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// Logs in to every host, inspects it, and tests the links among those that answer.
[[nodiscard]] CheckReport check_hosts(const JobSpec& spec, const LaunchOptions& options);

}  // namespace trun
