// TCP connections between ranks, for collectives, messages and the loader.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "transport/io/ip_address.hpp"
#include "transport/io/poll_listener.hpp"
#include "worker/links/link.hpp"

namespace trun {

/// Listens on the address that the plan chose for this rank. Returns the listener, and the endpoint
/// that the other ranks should dial.
[[nodiscard]] std::pair<Descriptor, std::string> listen_for_ranks();

/// TCP links to other ranks, each connected at its first use. A caller must show the group's key.
class TcpMesh {
 public:
  static constexpr std::size_t key_bytes = 32;

  /// `callers_expected` is how many ranks may call at the same moment.
  TcpMesh(Rank rank, Descriptor listener, const std::string& key, std::size_t callers_expected = 0);
  TcpMesh(const TcpMesh&) = delete;
  TcpMesh& operator=(const TcpMesh&) = delete;

  /// Of the two ends of a link, one dials and the other answers. The mesh must outlive them.
  [[nodiscard]] std::unique_ptr<Link> dial(Rank peer, Traffic traffic, const Endpoint& endpoint);
  [[nodiscard]] std::unique_ptr<Link> answer(Rank peer, Traffic traffic);

  /// Accepts callers and checks their keys, without waiting. Links call this when they need to.
  /// It throws Error if the process keeps lacking descriptors.
  void serve();

 private:
  class TcpLink;
  struct Hello {
    std::array<char, key_bytes> key;
    Rank rank;
    std::uint32_t traffic;
  };
  struct PendingConnection {
    explicit PendingConnection(Descriptor accepted) : socket(std::move(accepted)) {}
    [[nodiscard]] int descriptor() const { return socket.get(); }
    Descriptor socket;
    Hello hello{};
    std::size_t hello_bytes_read = 0;
  };
  /// Returns true once the caller has been admitted, or is to be dropped.
  bool read_hello(PendingConnection& pending);

  Hello own_{};
  PollListener<PendingConnection> listener_;
  std::map<std::pair<Rank, std::uint32_t>, Descriptor> admitted_;
};

}  // namespace trun
