#include "worker/loader/peers.hpp"

#include <cstring>

#include "base/text.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {
namespace {

constexpr int look_interval_ms = 25;
// A larger inbox is given back after its message.
constexpr std::size_t inbox_bytes_kept = std::size_t{256} << 10;

std::string prefixed(const std::string& body) {
  return std::string(Peers::prefix_bytes, '\0') + body;
}

}  // namespace

Peers::Peers(Rank rank, const std::vector<std::string>& endpoints, Descriptor listener,
             const std::string& key)
    : rank_(rank), mesh_(rank, std::move(listener), key, rank), peers_(endpoints.size()) {
  for (Rank other{}; other < size(); ++other) {
    if (other < rank) {
      peers_[other].link = mesh_.answer(other, Traffic::collective);
    } else if (other > rank) {
      peers_[other].link =
          mesh_.dial(other, Traffic::collective, Endpoint::parse(endpoints[other]).value());
    }
  }
}

void Peers::expect(Take take, std::optional<Rank> only) {
  take_ = std::move(take);
  for (Rank other{}; other < size(); ++other) {
    peers_[other].expected = other != rank_ && other == only.value_or(other);
    if (peers_[other].expected) ++expected_;
  }
}

Peers::Message Peers::seal(std::string prefixed_message) {
  const std::size_t bytes = prefixed_message.size() - prefix_bytes;
  if (bytes > peer_message_bytes_max) {
    throw std::length_error(formatted("the list of files or blocks is over {}; use fewer files",
                                      format_bytes(peer_message_bytes_max)));
  }
  std::memcpy(prefixed_message.data(), &bytes, prefix_bytes);
  return std::make_shared<const std::string>(std::move(prefixed_message));
}

void Peers::queue(Peer& peer, Message message) {
  unsent_bytes_ += message->size();
  peer.outgoing.push_back(std::move(message));
  write_some(peer);
}

void Peers::send(Rank to, std::string prefixed_message) {
  queue(peers_[to], seal(std::move(prefixed_message)));
}

void Peers::send_to_all(const std::string& body) {
  const Message message = seal(prefixed(body));
  for (Peer& peer : peers_) {
    if (peer.link) queue(peer, message);
  }
}

bool Peers::write_some(Peer& peer) {
  bool moved = false;
  while (!peer.outgoing.empty()) {
    const auto rest = std::as_bytes(std::span(*peer.outgoing.front())).subspan(peer.sent);
    const std::size_t count = peer.link->write(rest);
    moved |= count > 0;
    unsent_bytes_ -= count;
    peer.sent += count;
    if (count < rest.size()) break;
    peer.outgoing.pop_front();
    peer.sent = 0;
  }
  return moved;
}

bool Peers::read_some(Peer& peer) {
  bool moved = false;
  while (peer.expected) {
    std::size_t bytes = 0;
    if (peer.received >= prefix_bytes) std::memcpy(&bytes, peer.incoming.data(), prefix_bytes);
    if (bytes > peer_message_bytes_max) throw_link_lost(peer.link->peer(), "it broke the protocol");
    const std::size_t whole = prefix_bytes + bytes;
    if (peer.received < whole) {
      if (peer.incoming.size() < whole) peer.incoming.resize(whole);
      const std::size_t count = peer.link->read(
          std::as_writable_bytes(std::span(peer.incoming)).first(whole).subspan(peer.received));
      if (count == 0) break;
      peer.received += count;
      moved = true;
      continue;
    }
    peer.received = 0;
    if (take_(peer.link->peer(), std::string_view(peer.incoming).substr(prefix_bytes, bytes))) {
      peer.expected = false;
      --expected_;
    }
    if (whole > inbox_bytes_kept) std::string().swap(peer.incoming);
    return true;
  }
  return moved;
}

bool Peers::advance() {
  bool moved = false;
  for (Peer& peer : peers_) {
    moved |= write_some(peer);
    moved |= read_some(peer);
  }
  return moved;
}

void Peers::sleep() {
  Wakeups wakeups;
  for (const Peer& peer : peers_) {
    if (peer.expected) peer.link->add_wakeups(POLLIN, wakeups);
    if (!peer.outgoing.empty()) peer.link->add_wakeups(POLLOUT, wakeups);
    if (!wakeups.peer && !wakeups.sockets.empty()) wakeups.peer = peer.link->peer();
  }
  waiting_(wakeups.peer.value());
  // Until they are admitted, links that answer share a listener, and one may have taken in
  // another's caller. The limit on the sleep covers that.
  ::poll(wakeups.sockets.data(), wakeups.sockets.size(), look_interval_ms);
}

void Peers::drain_to(std::size_t bytes, const std::function<bool()>& has_room) {
  for (Peer& peer : peers_) {
    write_some(peer);
    while (has_room() && read_some(peer)) {
    }
  }
  while (unsent_bytes_ > bytes) {
    if (!advance()) sleep();
  }
}

void Peers::finish() {
  while (unsent_bytes_ > 0 || expected_ > 0) {
    if (!advance()) sleep();
  }
  ++exchanges_;
}

std::vector<std::string> Peers::allgather(const std::string& own) {
  std::vector<std::string> all(size());
  all[rank_] = own;
  expect([&all](Rank from, std::string_view message) {
    all[from] = message;
    return true;
  });
  send_to_all(own);
  finish();
  return all;
}

void Peers::gather(const std::string& own,
                   const std::function<void(Rank, std::string_view)>& take) {
  if (rank_ != 0) {
    send(Rank{0}, prefixed(own));
    finish();
    return;
  }
  take(Rank{0}, own);
  // The root reads one message at a time, so that it holds only one and takes them in order.
  for (Rank other{1}; other < size(); ++other) {
    expect(
        [&take](Rank from, std::string_view message) {
          take(from, message);
          return true;
        },
        other);
    while (expected_ > 0) {
      if (!advance()) sleep();
    }
  }
  finish();
}

std::string Peers::broadcast(std::string own) {
  expect(
      [&own](Rank /*from*/, std::string_view message) {
        own = message;
        return true;
      },
      Rank{0});
  if (rank_ == 0) send_to_all(own);
  finish();
  return own;
}

}  // namespace trun::loader
