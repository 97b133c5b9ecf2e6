// The interface of a connection between two ranks, whether over TCP or through shared memory.
#pragma once

#include <poll.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "transport/protocol/rank_messages.hpp"

namespace trun {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

/// Each pair of ranks has one stream for each kind of traffic, so that a message may wait while
/// collectives go on.
enum class Traffic : std::uint8_t { collective, message };

/// What a rank with nothing to do can sleep on.
struct Wakeups {
  std::vector<pollfd> sockets{};
  std::vector<std::uint32_t> neighbours{};  ///< These are local indexes on this host.
  std::optional<Rank> peer{};               ///< A report of the wait names this rank.
};

[[noreturn]] inline void throw_link_lost(Rank peer, std::string reason) {
  throw Error(ErrorCode::link_lost, std::move(reason), {}, {peer});
}

/// A stream of bytes to and from one other rank. No call blocks. `read` and `write` throw an Error
/// of code `link_lost` if the connection breaks.
class Link {
 public:
  explicit Link(Rank peer) : peer_(peer) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  [[nodiscard]] virtual std::size_t write(ConstBytes bytes) = 0;
  [[nodiscard]] virtual std::size_t read(Bytes bytes) = 0;
  /// `event` is POLLIN or POLLOUT.
  virtual void add_wakeups(short event, Wakeups& wakeups) const = 0;

  [[nodiscard]] Rank peer() const { return peer_; }

 private:
  Rank peer_;
};

}  // namespace trun
