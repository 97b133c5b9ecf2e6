// TCP sockets, all non-blocking and without Nagle's delay. An empty descriptor means that the call
// failed, with errno set.
#pragma once

#include <vector>

#include "base/descriptor.hpp"
#include "transport/io/ip_address.hpp"

struct sockaddr;

namespace trun {

/// Listens on one address, by default at a port that the kernel chooses.
[[nodiscard]] Descriptor listen_on(const IpAddress& address, std::uint16_t port = 0);
[[nodiscard]] std::optional<IpAddress> peer_address(int socket);
/// Keeps other users off a port, without listening. This user's `listen_on_held` may take it.
[[nodiscard]] Descriptor hold_port(std::uint16_t port);
[[nodiscard]] Descriptor listen_on_held(const Endpoint& endpoint);
[[nodiscard]] Descriptor accept_from(int listener);
[[nodiscard]] std::uint16_t local_port(int socket);

/// When the socket turns writable, connect_error tells how it went.
[[nodiscard]] Descriptor begin_connect(const Endpoint& endpoint);
[[nodiscard]] int connect_error(int socket);

/// BBR spreads a burst over time, which halves the rate of a collective between near hosts. So a
/// connected socket that has BBR and a short round trip gets Reno, which every user may choose.
void avoid_pacing_nearby(int socket);

/// Tells whether a server could bind `port` on every address now.
[[nodiscard]] bool port_is_free(std::uint16_t port);

[[nodiscard]] std::optional<IpAddress> address_of(const sockaddr* address);

/// Asks /etc/hosts and DNS, which can block. Empty if the name is unknown.
[[nodiscard]] std::vector<IpAddress> resolve(const std::string& name);

}  // namespace trun
