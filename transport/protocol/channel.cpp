#include "transport/protocol/channel.hpp"

#include <utility>

#include "base/error.hpp"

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
    if (auto receipt = pacer_ ? pacer_->count_read(bytes.size(), Clock::now()) : std::nullopt) {
      send(Lane::control, share(std::move(*receipt)));
    }
    while (stream_ && !bytes.empty()) {
      if (const auto message = decoder_.next(bytes)) deliver(*message);
    }
  } catch (const ProtocolError& error) {
    end(std::string("it broke the protocol: ") + error.what());
  }
}

void Channel::deliver(std::string_view message) {
  if (pacer_ && Pacer::is_receipt(message)) {
    pacer_->take_receipt(message, Clock::now());
    if (!blocked_) flush();
    return;
  }
  const auto on_message = handlers_.on_message;  // It may replace itself.
  on_message(message);
}

void Channel::flush() {
  while (!encoder_.is_empty()) {
    const std::string_view bytes = encoder_.pending(pacer_ ? pacer_->room(Clock::now()) : SIZE_MAX);
    if (bytes.empty()) return;  // A receipt will make room.
    const std::size_t taken = stream_->write_some(bytes);
    encoder_.consume(taken);
    if (pacer_) pacer_->count_sent(taken, Clock::now());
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
