// The links by which agents pass content on to each other.
#pragma once

#include <list>

#include "orchestrator/files/content_receiver.hpp"
#include "orchestrator/files/content_sender.hpp"
#include "transport/protocol/authenticating_listener.hpp"

namespace trun {

/// A PeerLink's first message, by which a voter's port tells it from another voter.
inline constexpr std::string_view content_greeting = "content";

/// Serves content over connections whose callers have shown the job's secret.
class ContentServer {
 public:
  /// `background` must outlive this.
  ContentServer(EventLoop& loop, BackgroundThread& background, Locate locate)
      : loop_(loop), background_(background), locate_(std::move(locate)) {}

  void admit(std::unique_ptr<Channel> channel);

 private:
  struct Peer {
    std::unique_ptr<Channel> channel;
    std::unique_ptr<ContentSender> sender;
  };

  EventLoop& loop_;
  BackgroundThread& background_;
  Locate locate_;
  std::list<Peer> peers_;
};

/// An agent's ContentServer, with ports of its own.
class FilePort {
 public:
  /// Listens at each address but loopback, and enters the ports. `background` must outlive this.
  FilePort(EventLoop& loop, BackgroundThread& background, const std::string& secret, Locate locate,
           std::vector<InterfaceAddress>& addresses);

 private:
  ContentServer server_;
  std::list<AuthenticatingListener> listeners_;
};

/// A connection to another host's ContentServer. If it cannot be made, it is a link that has
/// broken.
class PeerLink {
 public:
  /// `on_answer` runs once, from the loop. Its text is empty, or says why the host did not answer.
  PeerLink(EventLoop& loop, const UseSource& source, const std::string& secret,
           const std::function<void(const std::string&)>& on_answer);
  PeerLink(const PeerLink&) = delete;
  PeerLink& operator=(const PeerLink&) = delete;
  ~PeerLink() { blocks_->close(); }

  /// Another thread may use the result, even after this object is gone.
  [[nodiscard]] ContentLink link() const;

 private:
  std::function<void(Callback)> post_;
  std::shared_ptr<Mailbox<ContentBlock>> blocks_ = std::make_shared<Mailbox<ContentBlock>>();
  std::shared_ptr<Channel> channel_;
  Timer greeting_timer_;
};

}  // namespace trun
