#include "orchestrator/head/voter_links.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "orchestrator/agent/inspect/host_facts.hpp"
#include "orchestrator/agent/staging/peer_links.hpp"
#include "transport/connect/tls_stream.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

constexpr Duration redial_interval = 50ms;
// TCP waits ever longer between its tries, so a new connection finds a mended network sooner.
constexpr Duration dial_patience = 1500ms;
constexpr std::size_t voters_expected = 1024;

/// Behind NAT, the address at which others reach a host is none of its own.
std::set<std::string> addresses_to_listen_on(const std::string& reached_at) {
  std::set<std::string> own;
  for (const InterfaceAddress& each : interface_addresses()) own.insert(each.address);
  return own.contains(reached_at) ? std::set{reached_at, loopback_address.text()} : own;
}

}  // namespace

VoterLinks::VoterLinks(EventLoop& loop, VoterId self, std::string secret, const UseSource& endpoint,
                       Duration lease, Handlers handlers)
    : loop_(loop),
      self_(self),
      secret_(std::move(secret)),
      port_(endpoint.port),
      silence_max_(std::max(lease / 3, dial_patience)),
      handlers_(std::move(handlers)) {
  for (const std::string& address : addresses_to_listen_on(endpoint.address)) {
    if (!listen(address) && (address == endpoint.address || address == loopback_address.text()))
      throw_errno(formatted("cannot listen on port {} of {}", port_, address));
  }
}

bool VoterLinks::listen(const std::string& address) {
  if (listeners_.contains(address)) return true;
  // NOLINTNEXTLINE(misc-const-correctness): try_emplace moves from it.
  Descriptor socket = listen_on(IpAddress::parse(address).value(), port_);
  if (!socket) return false;
  const auto take = [this](std::string_view greeting, std::unique_ptr<Channel>& caller) {
    admit(greeting, caller);
  };
  const auto secure = [this](Descriptor caller) {
    return open_tls(loop_, std::move(caller), TlsRole::server, secret_);
  };
  listeners_.try_emplace(address, loop_, std::move(socket), voters_expected, take, secure);
  return true;
}

std::vector<UseSource> VoterLinks::listen_everywhere() {
  std::vector<UseSource> endpoints;
  for (const InterfaceAddress& each : interface_addresses()) {
    if (listen(each.address)) endpoints.push_back({each.address, port_});
  }
  return endpoints;
}

void VoterLinks::admit(std::string_view greeting, std::unique_ptr<Channel>& caller) {
  if (greeting == content_greeting) {
    handlers_.on_fetcher(std::move(caller));
    return;
  }
  const auto hello = WireReader(greeting).read<VoterHello>();
  if (hello.to != self_) return;
  if (hello.term_of_head != 0) {
    handlers_.on_head(hello.term_of_head, caller->release_stream());
    return;
  }
  Link& link = peers_[hello.from].incoming;
  drop(link);
  link = {std::move(caller), Clock::now(), Clock::now()};
  link.channel->set_limit(description_bytes_max);
  link.channel->set_handlers(handlers_for(hello.from, link));
}

Channel::Handlers VoterLinks::handlers_for(VoterId peer, Link& link) {
  return {.on_message =
              [this, peer, &link](std::string_view bytes) {
                link.heard = Clock::now();
                handlers_.on_message(peer, decode_variant<VoterMessage>(bytes));
              },
          .on_end =
              [this, peer, &link](const std::string& reason) {
                drop(link);
                handlers_.on_refusal(peer, reason == errno_text(ECONNREFUSED));
              }};
}

void VoterLinks::drop(Link& link) {
  link.heard = Instant::min();
  if (!link.channel) return;
  link.channel->close();
  loop_.retire(std::move(link.channel));
}

void VoterLinks::send(VoterId to, const UseSource* endpoint, const VoterMessage& message) {
  Peer& peer = peers_[to];
  const Instant now = Clock::now();
  for (Link* link : {&peer.incoming, &peer.outgoing}) {
    if (!link->channel || now <= std::max(link->heard + silence_max_, link->opened + dial_patience))
      continue;
    drop(*link);
    handlers_.on_refusal(to, false);
  }
  Link& best = peer.incoming.heard > peer.outgoing.heard ? peer.incoming : peer.outgoing;
  if (!best.channel && endpoint != nullptr && now >= best.opened + redial_interval)
    dial(to, *endpoint);
  if (best.channel) best.channel->send(Lane::control, share(encode_variant(message)));
}

void VoterLinks::dial(VoterId to, const UseSource& endpoint) {
  Link& link = peers_[to].outgoing;
  link.opened = Clock::now();
  const auto address = IpAddress::parse(endpoint.address);
  Descriptor socket = address ? begin_connect({*address, endpoint.port}) : Descriptor();
  if (!socket) {
    handlers_.on_refusal(to, errno == ECONNREFUSED);
    return;
  }
  link.channel =
      std::make_unique<Channel>(loop_, open_tls(loop_, std::move(socket), TlsRole::client, secret_),
                                description_bytes_max, handlers_for(to, link));
  link.channel->send(Lane::control, share(encode(VoterHello{self_, to})));
}

}  // namespace trun
