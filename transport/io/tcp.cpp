#include "transport/io/tcp.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>

namespace trun {
namespace {

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

SocketAddress socket_address(const Endpoint& endpoint) {
  SocketAddress address{.v6 = {}};
  if (endpoint.address.is_v6) {
    address.v6.sin6_family = AF_INET6;
    address.v6.sin6_port = htons(endpoint.port);
    std::memcpy(&address.v6.sin6_addr, endpoint.address.bytes.data(), sizeof(in6_addr));
  } else {
    address.v4.sin_family = AF_INET;
    address.v4.sin_port = htons(endpoint.port);
    std::memcpy(&address.v4.sin_addr, endpoint.address.bytes.data(), sizeof(in_addr));
  }
  return address;
}

/// Accepted sockets inherit TCP_NODELAY from their listener.
Descriptor make_socket(const IpAddress& address) {
  Descriptor socket(
      ::socket(address.is_v6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (socket) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

Descriptor bound_socket(const Endpoint& endpoint, int sharing_option = 0) {
  Descriptor socket = make_socket(endpoint.address);
  const int on = 1;
  if (sharing_option != 0) ::setsockopt(socket.get(), SOL_SOCKET, sharing_option, &on, sizeof on);
  const SocketAddress address = socket_address(endpoint);
  if (socket && ::bind(socket.get(), &address.any, sizeof address) != 0) socket.reset();
  return socket;
}

Descriptor listening(Descriptor socket) {
  if (socket && ::listen(socket.get(), SOMAXCONN) != 0) socket.reset();
  return socket;
}

}  // namespace

std::optional<IpAddress> peer_address(int socket) {
  SocketAddress address{.v6 = {}};
  socklen_t size = sizeof address;
  return ::getpeername(socket, &address.any, &size) == 0 ? address_of(&address.any) : std::nullopt;
}

Descriptor listen_on(const IpAddress& address, std::uint16_t port) {
  // A fixed port may still have the last attempt's connections winding down.
  return listening(bound_socket({address, port}, port != 0 ? SO_REUSEADDR : 0));
}

Descriptor hold_port(std::uint16_t port) {
  Descriptor both = bound_socket({.address = {.is_v6 = true}, .port = port}, SO_REUSEPORT);
  return both ? std::move(both) : bound_socket({.address = {}, .port = port}, SO_REUSEPORT);
}

Descriptor listen_on_held(const Endpoint& endpoint) {
  return listening(bound_socket(endpoint, SO_REUSEPORT));
}

Descriptor accept_from(int listener) {
  return Descriptor(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

std::uint16_t local_port(int socket) {
  SocketAddress address{.v6 = {}};
  socklen_t size = sizeof address;
  ::getsockname(socket, &address.any, &size);
  return ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

Descriptor begin_connect(const Endpoint& endpoint) {
  Descriptor socket = make_socket(endpoint.address);
  const SocketAddress address = socket_address(endpoint);
  if (socket && ::connect(socket.get(), &address.any, sizeof address) != 0 &&
      errno != EINPROGRESS) {
    socket.reset();
  }
  return socket;
}

int connect_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

void avoid_pacing_nearby(int socket) {
  constexpr std::uint32_t round_trip_microseconds_max = 1000;
  constexpr std::string_view unpaced = "reno";
  std::array<char, 16> algorithm{};
  socklen_t name_size = algorithm.size() - 1;
  tcp_info info{};
  socklen_t info_size = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, algorithm.data(), &name_size) == 0 &&
      std::string_view(algorithm.data()).starts_with("bbr") &&
      ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &info_size) == 0 &&
      info.tcpi_rtt <= round_trip_microseconds_max) {
    ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
  }
}

bool port_is_free(std::uint16_t port) {
  if (!bound_socket({.address = {.is_v6 = false}, .port = port})) return false;
  return bound_socket({.address = {.is_v6 = true}, .port = port}) || errno != EADDRINUSE;
}

std::optional<IpAddress> address_of(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  IpAddress result{.is_v6 = address->sa_family == AF_INET6};
  if (result.is_v6) {
    std::memcpy(result.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr,
                sizeof(in6_addr));
  } else if (address->sa_family == AF_INET) {
    std::memcpy(result.bytes.data(), &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
                sizeof(in_addr));
  } else {
    return std::nullopt;
  }
  return result;
}

std::vector<IpAddress> resolve(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  std::vector<IpAddress> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = address_of(entry->ai_addr)) addresses.push_back(*address);
  }
  ::freeaddrinfo(found);
  return addresses;
}

}  // namespace trun
