// What an agent finds out about the machine that it runs on.
#pragma once

#include "transport/agent_messages.hpp"
#include "transport/descriptor.hpp"

namespace trun {

/// The cores that this process may use, within its container's quota.
[[nodiscard]] std::uint32_t usable_cores();

/// The addresses of the interfaces that are up, less the link-local ones.
[[nodiscard]] std::vector<InterfaceAddress> interface_addresses();

/// Equal for two processes exactly when they share a loopback interface.
[[nodiscard]] std::string network_stack_id();

/// A port left unbound for a rank to listen on. The kernel will not hand it to a connection, and
/// no other trun job on the host takes it while `claim` is open.
struct ClaimedPort {
  std::uint16_t port = 0;
  Descriptor claim;
};
[[nodiscard]] ClaimedPort claim_port();

}  // namespace trun
