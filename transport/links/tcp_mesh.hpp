#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>

#include "transport/descriptor.hpp"
#include "transport/ip_address.hpp"
#include "transport/links/link.hpp"

namespace trun {

/// A listener on the address that the plan chose for this rank, and the endpoint to tell the
/// others.
[[nodiscard]] std::pair<Descriptor, std::string> listen_for_ranks();

/// TCP links to other ranks, each connected at its first use. A caller must show the group's key.
class TcpMesh {
 public:
  static constexpr std::size_t key_bytes = 32;

  /// `crowd` is how many ranks may call at the same moment.
  TcpMesh(Rank rank, Descriptor listener, const std::string& key, std::size_t crowd = 0);
  TcpMesh(const TcpMesh&) = delete;
  TcpMesh& operator=(const TcpMesh&) = delete;

  /// Of the two ends of a link, one dials and the other answers. The mesh must outlive them.
  [[nodiscard]] std::unique_ptr<Link> dial(Rank peer, Traffic traffic, const Endpoint& endpoint);
  [[nodiscard]] std::unique_ptr<Link> answer(Rank peer, Traffic traffic);

  /// Takes in callers and drops strangers. Links do this when they need to.
  void serve();

 private:
  class TcpLink;
  struct Hello {
    std::array<char, key_bytes> key;
    Rank rank;
    std::uint32_t traffic;
  };
  struct Stranger {
    Descriptor socket;
    Instant since;
    Hello hello{};
    std::size_t heard = 0;
  };
  /// True once it is admitted or to be dropped.
  bool hear(Stranger& stranger);

  Hello own_{};
  Descriptor listener_;
  std::size_t strangers_max_;
  std::deque<Stranger> strangers_;
  std::map<std::pair<Rank, std::uint32_t>, Descriptor> admitted_;
};

}  // namespace trun
