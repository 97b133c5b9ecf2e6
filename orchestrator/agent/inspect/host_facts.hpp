// What an agent finds out about the machine that it runs on.
#pragma once

#include "base/descriptor.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Counts the cores that this process may use, within its container's quota.
[[nodiscard]] std::uint32_t usable_cores();

/// Returns the addresses of the interfaces that are up, except link-local ones.
[[nodiscard]] std::vector<InterfaceAddress> interface_addresses();

/// Two processes get equal ids exactly when they share a loopback interface.
[[nodiscard]] std::string network_stack_id();

/// Names the user of a process, whose pid is as nvidia-smi printed it.
[[nodiscard]] std::string owner_of(const std::string& pid);

/// Takes the name of the job's agent on this host, and returns its socket, or none if another has
/// it. The launcher has given that one up, so it is killed if it is frozen: it may hold locks.
[[nodiscard]] Descriptor succeed_earlier_agent(const std::string& job, HostIndex host);

/// A port left unbound for a rank to listen on. The kernel will not hand it to a connection, and
/// no other trun job on the host takes it while `claim` is open.
struct ClaimedPort {
  std::uint16_t port = 0;
  Descriptor claim;
};
[[nodiscard]] ClaimedPort claim_port();

}  // namespace trun
