#include "transport/channel.hpp"

#include <utility>

#include "transport/error.hpp"

namespace trun {

Channel::Channel(EventLoop& loop, std::unique_ptr<ByteStream> stream, std::size_t limit_bytes,
                 Handlers handlers)
    : loop_(loop),
      stream_(std::move(stream)),
      handlers_(std::move(handlers)),
      decoder_(limit_bytes),
      flushed_timer_(loop) {
  stream_->set_handlers({.on_data = [this](std::string_view bytes) { receive(bytes); },
                         .on_writable = [this] { flush(); },
                         .on_end = [this](const StreamEnd& ending) { end(ending.reason); }});
}

void Channel::send(Lane lane, SharedBytes message) {
  if (!stream_) return;
  encoder_.push(lane, std::move(message));
  if (!blocked_) flush();
}

void Channel::when_flushed(Callback callback) {
  on_flushed_ = std::move(callback);
  if (stream_ && !blocked_) flush();
}

void Channel::close() {
  if (!stream_) return;
  flushed_timer_.cancel();
  stream_->silence();
  loop_.retire(std::move(stream_));
}

void Channel::receive(std::string_view bytes) {
  try {
    while (stream_ && !bytes.empty()) {
      const auto message = decoder_.next(bytes);
      const auto on_message = handlers_.on_message;  // It may replace itself.
      if (message) on_message(*message);
    }
  } catch (const ProtocolError& error) {
    end(std::string("it broke the protocol: ") + error.what());
  }
}

void Channel::flush() {
  for (auto bytes = encoder_.pending(); !bytes.empty(); bytes = encoder_.pending()) {
    const std::size_t taken = stream_->write_some(bytes);
    encoder_.consume(taken);
    blocked_ = taken < bytes.size();
    if (blocked_) return;
  }
  if (on_flushed_) flushed_timer_.start(0ms, std::exchange(on_flushed_, nullptr));
}

void Channel::end(const std::string& reason) {
  if (!stream_) return;
  close();
  handlers_.on_end(reason);
}

}  // namespace trun
