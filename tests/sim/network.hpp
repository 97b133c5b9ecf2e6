// The connections between the launcher and its agents. They carry real frames, with the real lanes
// and flow control, through buffers that have no limit.
#pragma once

#include "tests/sim/world.hpp"
#include "transport/protocol/agent/messages.hpp"
#include "transport/protocol/pacer.hpp"

namespace trun::sim {

/// One direction of the launch machine's link, which all its connections share.
struct Bottleneck {
  std::uint64_t bytes_per_second = 1'000'000'000;
  Instant free_at{};
};

/// One end of a connection.
class Socket {
 public:
  struct Handlers {
    std::function<void(std::string_view)> on_message;
    Deed on_end;
  };

  /// The handlers run in `owner`. Nothing that is sent arrives before `cut_until`.
  Socket(World& world, Process& owner, Bottleneck& way_out, const Instant& cut_until,
         Handlers handlers);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  static void connect(Socket& one, Socket& other);

  void send(const Encoded& message);
  void when_flushed(Deed deed);
  /// Drops what is unsent. The other end learns of it after the bytes that are on their way.
  void close();

 private:
  void flush();
  void receive(std::string_view bytes);
  void carry(std::size_t bytes, Deed arrival);

  World& world_;
  Process& owner_;
  Bottleneck& way_out_;
  const Instant& cut_until_;
  Handlers handlers_;
  Socket* peer_ = nullptr;
  FrameEncoder encoder_;
  FrameDecoder decoder_{message_bytes_max};
  Pacer pacer_;
  Deed on_flushed_;
  Instant last_arrival_;
  bool is_closed_ = false;
};

}  // namespace trun::sim
