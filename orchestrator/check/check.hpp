#pragma once

#include "orchestrator/check/findings.hpp"
#include "orchestrator/job/spec.hpp"
#include "transport/dialer.hpp"

namespace trun {

/// Logs in to every host, inspects it, and tests the links among those that answer.
[[nodiscard]] CheckReport check_hosts(const JobSpec& spec, const DialOptions& options);

}  // namespace trun
