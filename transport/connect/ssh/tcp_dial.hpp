// Looks up a host's name and connects to it, without blocking the loop.
#pragma once

#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"
#include "transport/io/ip_address.hpp"

namespace trun {

/// Resolves a name off the loop's thread and connects to its addresses in turn.
class TcpDial {
 public:
  /// The socket, or an empty one and the reason.
  using Done = std::function<void(Descriptor socket, const StreamEnd& failure)>;

  /// `done` runs once, from the loop, unless this is destroyed first. The addresses share `limit`.
  TcpDial(EventLoop& loop, std::string host, std::uint16_t port, Duration limit, Done done);

 private:
  void begin(std::vector<IpAddress> addresses);
  void try_next();
  void conclude(int error);

  EventLoop& loop_;
  std::string host_;
  std::uint16_t port_;
  Duration limit_;
  Done done_;
  std::shared_ptr<TcpDial*> self_;  ///< Tells the resolving thread's answer whether this is alive.
  std::vector<IpAddress> addresses_;
  std::size_t next_ = 0;
  Descriptor socket_;
  std::optional<Watcher> watcher_;
  Timer timer_;
};

}  // namespace trun
