#include "orchestrator/agent/checkpoints/content_routes.hpp"

#include <fcntl.h>

#include <algorithm>

namespace trun {

ContentRoutes::ContentRoutes(EventLoop& loop, BackgroundThread& serving, const Survey& survey,
                             const Store& store, std::vector<InterfaceAddress> addresses, Send send)
    : loop_(loop),
      serving_(serving),
      secret_(survey.token),
      patience_(2 * survey.host_timeout),
      send_(std::move(send)),
      locate_([store](const WantContent& request, const std::string& digest) {
        // After a wrong answer, the content is checked, and goes if it is damaged.
        const auto wanted = std::ranges::find(request.files, digest, &WantedFile::digest);
        if (request.is_retry &&
            !store.has({.size = wanted->size, .digest = digest}, Store::Check::content)) {
          return Location{};
        }
        return Location{open_file(store.object_path(digest), O_RDONLY)};
      }) {
  for (InterfaceAddress& each : addresses) each.file_port = 0;
  file_port_.emplace(loop, serving, secret_, locate_, addresses);
  std::ranges::stable_sort(addresses, std::greater(), [](const InterfaceAddress& each) {
    return std::pair(each.megabits, each.carries_ssh);
  });
  for (const InterfaceAddress& each : addresses) {
    if (each.file_port != 0) ports_.push_back({each.address, each.file_port});
  }
}

void ContentRoutes::open(const ContentSource& source, std::function<void(ContentLink)> done) {
  close();
  try_port({source.host, source.ports}, std::move(done));
}

void ContentRoutes::try_port(ContentSource source, std::function<void(ContentLink)> done) {
  loop_.retire(std::move(peer_));
  const auto port = std::ranges::find_if(source.ports, [this](const UseSource& each) {
    return !unreachable_.contains({each.address, each.port});
  });
  if (port == source.ports.end()) {
    done(link_through_launcher(source.host));
    return;
  }
  const auto on_answer = [this, source, tried = *port,
                          done = std::move(done)](const std::string& failure) {
    if (failure.empty()) {
      done(peer_->link());
      return;
    }
    unreachable_.emplace(tried.address, tried.port);
    try_port(source, done);
  };
  peer_ = std::make_unique<PeerLink>(loop_, *port, secret_, on_answer);
}

ContentLink ContentRoutes::link_through_launcher(std::optional<HostIndex> host) {
  blocks_ = std::make_shared<Mailbox<ContentBlock>>();
  is_from_launcher_ = !host;
  const auto send = [this, host, post = loop_.poster()](auto message) {
    post([this, host, message = std::move(message)] {
      if (host) {
        relay(*host, message);
      } else {
        send_(message);
      }
    });
  };
  // The launcher holds what is relayed in its memory, and may be doing so for many hosts.
  constexpr std::uint32_t relayed_window = 2;
  return {send, send, blocks_, host ? relayed_window : window_blocks_max,
          host ? patience_ : duration_max};
}

void ContentRoutes::relay(HostIndex peer, const ToAgent& message) const {
  send_(Relayed{peer, *encode_to_agent(message).bytes});
}

void ContentRoutes::receive(const Relayed& relayed) {
  const HostIndex peer = relayed.peer;
  const auto sender = [&]() -> ContentSender& {
    const auto send = [this, peer](ContentBlock block) { relay(peer, std::move(block)); };
    return relayed_senders_.try_emplace(peer, loop_, serving_, locate_, distant_level_max, send)
        .first->second;
  };
  ToAgent message = decode_to_agent(relayed.message);
  if (auto* request = std::get_if<WantContent>(&message)) sender().want(std::move(*request));
  if (const auto* credit = std::get_if<ContentCredit>(&message)) sender().add_credit(*credit);
  if (auto* block = std::get_if<ContentBlock>(&message); block != nullptr && blocks_) {
    blocks_->put(std::move(*block));
  }
}

bool ContentRoutes::receive(ContentBlock& block) {
  if (!blocks_ || !is_from_launcher_) return false;
  blocks_->put(std::move(block));
  return true;
}

void ContentRoutes::close() {
  loop_.retire(std::move(peer_));
  if (blocks_) blocks_->close();
  blocks_.reset();
}

}  // namespace trun
