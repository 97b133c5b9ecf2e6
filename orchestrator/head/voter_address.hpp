// Chooses a voter's address when hosts are added, and there is no round of probes.
#pragma once

#include "transport/protocol/agent/files.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Prefers an address in a network of one of the `others`, and takes loopback last. `own` must not
/// be empty.
[[nodiscard]] std::string address_near(const std::vector<InterfaceAddress>& own,
                                       const std::vector<UseSource>& others);

}  // namespace trun
