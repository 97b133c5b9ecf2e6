// Sends and receives messages on the event loop.
#pragma once

#include <memory>

#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"
#include "transport/protocol/frames.hpp"
#include "transport/protocol/pacer.hpp"

namespace trun {

/// Carries whole messages over a byte stream. It always reads. Handlers follow ByteStream's rules,
/// and a ProtocolError thrown by on_message ends the channel with that reason.
class Channel {
 public:
  struct Handlers {
    std::function<void(std::string_view)> on_message;
    std::function<void(const std::string& reason)> on_end;
  };

  Channel(EventLoop& loop, std::unique_ptr<ByteStream> stream, std::size_t limit_bytes,
          Handlers handlers);

  void set_handlers(Handlers handlers) { handlers_ = std::move(handlers); }
  /// Turns on flow control. Both ends must do so, before any message passes.
  void pace() { pacer_.emplace(); }
  void send(Lane lane, SharedBytes message);
  void set_limit(std::size_t limit_bytes) { decoder_.set_limit(limit_bytes); }

  /// Calls back once, from the loop, when the stream has taken all that was sent.
  void when_flushed(Callback callback);

  /// Gives the stream up, for another protocol. The other end must be waiting, with no more sent.
  [[nodiscard]] std::unique_ptr<ByteStream> release_stream() { return std::move(stream_); }

  /// Drops the connection and whatever is unsent. No handler runs after this.
  void close();

 private:
  void receive(std::string_view bytes);
  void deliver(std::string_view message);
  void flush();
  void end(const std::string& reason);

  EventLoop& loop_;
  std::unique_ptr<ByteStream> stream_;
  Handlers handlers_;
  FrameEncoder encoder_;
  FrameDecoder decoder_;
  std::optional<Pacer> pacer_;
  bool blocked_ = false;
  Callback on_flushed_;
  Timer flushed_timer_;
};

}  // namespace trun
