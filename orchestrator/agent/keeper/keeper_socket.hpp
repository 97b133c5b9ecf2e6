// The connection between an agent and its keeper.
#pragma once

#include "base/descriptor.hpp"
#include "transport/protocol/frames.hpp"

namespace trun {

/// One end of the socket, which carries whole messages and never blocks. What the socket cannot
/// take yet is queued, so nothing is dropped while the other end lives. Unlike a Channel, it needs
/// no event loop, and it can still be read after the other end has exited.
class KeeperSocket {
 public:
  explicit KeeperSocket(Descriptor socket);

  void send(std::string message);
  /// Writes as much of the queue as the socket takes.
  void flush();
  [[nodiscard]] bool has_unsent() const { return !encoder_.is_empty(); }

  /// Returns the next message, if all of it has arrived.
  [[nodiscard]] std::optional<std::string> receive();
  /// Tells whether `receive` has met the end of the stream.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Descriptor socket_;
  FrameEncoder encoder_;
  FrameDecoder decoder_;
  std::string buffer_;
  std::string_view unread_;  ///< This is the part of `buffer_` that has not been decoded.
  bool has_ended_ = false;
};

}  // namespace trun
