#pragma once

#include <poll.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "transport/rank_messages.hpp"

namespace trun {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

/// Each pair of ranks has a stream for each, so that a message may wait while collectives go on.
enum class Traffic : std::uint8_t { collective, message };

/// What a rank with nothing to do can sleep on.
struct Wakeups {
  std::vector<pollfd> sockets{};
  std::vector<std::uint32_t> neighbours{};  ///< Places in the host's shared memory.
  std::optional<Rank> peer{};               ///< The rank to name for the wait.
};

struct LinkLost {
  Rank peer;
  std::string reason;
};

/// A stream of bytes to and from one other rank. No call blocks; both may throw LinkLost.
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
