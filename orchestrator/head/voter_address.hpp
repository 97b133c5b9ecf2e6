// Chooses a voter's address when hosts are added, and there is no round of probes.
#pragma once

#include "orchestrator/job/spec.hpp"

namespace trun {

/// Prefers an address in the job's `--network`, and then one in a network of the `others`. `own`
/// must not be empty.
[[nodiscard]] std::string address_near(const std::vector<InterfaceAddress>& own,
                                       const std::vector<UseSource>& others, const JobSpec& spec);

}  // namespace trun
