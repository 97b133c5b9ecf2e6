#include "tests/sim/network.hpp"

namespace trun::sim {

Socket::Socket(World& world, Process& owner, Bottleneck& way_out, const Instant& cut_until,
               Handlers handlers)
    : world_(world),
      owner_(owner),
      way_out_(way_out),
      cut_until_(cut_until),
      handlers_(std::move(handlers)) {}

void Socket::connect(Socket& one, Socket& other) {
  one.peer_ = &other;
  other.peer_ = &one;
}

void Socket::send(const Encoded& message) {
  if (is_closed_) return;
  encoder_.push(message.lane, message.bytes);
  flush();
}

void Socket::when_flushed(Deed deed) {
  on_flushed_ = std::move(deed);
  flush();
}

void Socket::close() {
  if (is_closed_) return;
  is_closed_ = true;
  carry(0, [peer = peer_] {
    if (peer->is_closed_) return;
    peer->is_closed_ = true;
    peer->handlers_.on_end();
  });
}

void Socket::flush() {
  while (!encoder_.is_empty()) {
    const std::string bytes(encoder_.pending(pacer_.room(world_.now())));
    if (bytes.empty()) return;
    encoder_.consume(bytes.size());
    pacer_.count_sent(bytes.size(), world_.now());
    carry(bytes.size(), [peer = peer_, bytes] { peer->receive(bytes); });
  }
  if (on_flushed_) owner_.after(0ms, std::exchange(on_flushed_, nullptr));
}

void Socket::carry(std::size_t bytes, Deed arrival) {
  const Clock::duration time(bytes * 1'000'000'000 / way_out_.bytes_per_second);
  way_out_.free_at = std::max(way_out_.free_at, world_.now()) + time;
  last_arrival_ = std::max({last_arrival_, cut_until_, way_out_.free_at + world_.up_to(40ms)});
  peer_->owner_.at(last_arrival_, std::move(arrival));
}

void Socket::receive(std::string_view bytes) {
  if (auto receipt = pacer_.count_read(bytes.size(), world_.now())) {
    send({Lane::control, share(*receipt)});
  }
  while (!is_closed_ && !bytes.empty()) {
    const auto message = decoder_.next(bytes);
    if (message && Pacer::is_receipt(*message)) {
      pacer_.take_receipt(*message, world_.now());
      flush();
    } else if (message) {
      handlers_.on_message(*message);
    }
  }
}

}  // namespace trun::sim
