#include "orchestrator/agent/staging/peer_links.hpp"

#include <cerrno>

#include "transport/connect/tls_stream.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// Hosts are near each other, so more effort on compression would cost more than it saves.
constexpr int peer_level_max = 1;
constexpr std::size_t peers_expected = 8;
constexpr std::size_t peer_message_bytes_max = 2 * block_bytes_max;
constexpr Duration greeting_timeout = 3s;
constexpr Duration peer_silence_max = 10 * waiting_notice_interval;

void send_to_peer(Channel& channel, const ToAgent& message) {
  auto [lane, bytes] = encode_to_agent(message);
  channel.send(lane, std::move(bytes));
}

}  // namespace

FilePort::FilePort(EventLoop& loop, BackgroundThread& background, const std::string& secret,
                   Locate locate, std::vector<InterfaceAddress>& addresses)
    : server_(loop, background, std::move(locate)) {
  // TLS has checked the caller before its first message can be read.
  const auto take = [this](std::string_view /*greeting*/, std::unique_ptr<Channel>& caller) {
    server_.admit(std::move(caller));
  };
  const auto secure = [&loop, secret](Descriptor socket) {
    return open_tls(loop, std::move(socket), TlsRole::server, secret);
  };
  for (InterfaceAddress& each : addresses) {
    const auto address = IpAddress::parse(each.address);
    Descriptor socket = address && !address->is_loopback() ? listen_on(*address) : Descriptor();
    if (!socket) continue;
    each.file_port =
        listeners_.emplace_back(loop, std::move(socket), peers_expected, take, secure).port();
  }
}

void ContentServer::admit(std::unique_ptr<Channel> channel) {
  Peer& peer = peers_.emplace_back(std::move(channel));
  peer.sender = std::make_unique<ContentSender>(
      loop_, background_, locate_, peer_level_max,
      [&peer](ContentBlock block) { send_to_peer(*peer.channel, std::move(block)); });
  const auto on_message = [&peer](std::string_view bytes) {
    ToAgent message = decode_to_agent(bytes);
    if (auto* request = std::get_if<WantContent>(&message)) peer.sender->want(std::move(*request));
    if (const auto* credit = std::get_if<ContentCredit>(&message)) peer.sender->add_credit(*credit);
  };
  const auto on_end = [this, &peer](const std::string& /*reason*/) {
    loop_.retire(std::move(peer.channel));
    peers_.remove_if([](const Peer& each) { return !each.channel; });
  };
  peer.channel->set_limit(peer_message_bytes_max);
  peer.channel->set_handlers({on_message, on_end});
  send_to_peer(*peer.channel, Heartbeat{});
}

PeerLink::PeerLink(EventLoop& loop, const UseSource& source, const std::string& secret,
                   const std::function<void(const std::string&)>& on_answer)
    : post_(loop.poster()), greeting_timer_(loop) {
  const auto address = IpAddress::parse(source.address);
  Descriptor socket = address ? begin_connect({*address, source.port}) : Descriptor();
  if (!socket) {
    blocks_->close();
    greeting_timer_.start(0ms, [on_answer, reason = errno_text(errno)] { on_answer(reason); });
    return;
  }
  const auto on_message = [this, on_answer](std::string_view bytes) {
    const bool is_greeting = greeting_timer_.pending();
    greeting_timer_.cancel();
    if (is_greeting) on_answer("");
    ToAgent message = decode_to_agent(bytes);
    if (auto* block = std::get_if<ContentBlock>(&message)) blocks_->put(std::move(*block));
  };
  const auto on_end = [this, on_answer](const std::string& reason) {
    if (greeting_timer_.pending()) on_answer(reason);
    greeting_timer_.cancel();
    blocks_->close();
  };
  channel_ =
      std::make_shared<Channel>(loop, open_tls(loop, std::move(socket), TlsRole::client, secret),
                                peer_message_bytes_max, Channel::Handlers{on_message, on_end});
  channel_->send(Lane::control, share(std::string(content_greeting)));
  greeting_timer_.start(greeting_timeout, [this, on_answer] {
    channel_->close();
    blocks_->close();
    on_answer("no answer for " + format_duration(greeting_timeout));
  });
}

ContentLink PeerLink::link() const {
  const auto send = [post = post_, channel = std::weak_ptr(channel_)](ToAgent message) {
    post([channel, message = std::move(message)] {
      if (const auto open = channel.lock()) send_to_peer(*open, message);
    });
  };
  return {send, send, blocks_, window_blocks_max, peer_silence_max};
}

}  // namespace trun
