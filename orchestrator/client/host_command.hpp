// Runs one command on every host, outside any job.
#pragma once

#include "orchestrator/job/spec.hpp"
#include "transport/connect/dialer.hpp"

namespace trun {

/// Prints the output and a summary. Returns the status of the first host in the list that has
/// failed.
[[nodiscard]] int run_on_every_host(const JobSpec& spec, const DialOptions& dial);

}  // namespace trun
