// A voter's port, and its connections to the other voters.
#pragma once

#include <map>

#include "orchestrator/head/messages.hpp"
#include "transport/protocol/authenticating_listener.hpp"

namespace trun {

/// Connections are made when there is something to send, and a message may be lost.
class VoterLinks {
 public:
  struct Handlers {
    std::function<void(VoterId from, const VoterMessage&)> on_message;
    std::function<void(VoterId member, bool refuses)> on_refusal;
    /// A head wants an agent at the other end of the stream.
    std::function<void(std::uint64_t term, std::unique_ptr<ByteStream>)> on_head;
    /// A host that is being added wants the job's files.
    std::function<void(std::unique_ptr<Channel>)> on_fetcher;
  };

  /// Throws Error if it cannot listen.
  VoterLinks(EventLoop& loop, VoterId self, std::string secret, const UseSource& endpoint,
             Duration lease, Handlers handlers);

  /// Opens the port on each of this machine's addresses, and returns them.
  [[nodiscard]] std::vector<UseSource> listen_everywhere();

  /// Without an endpoint, only a connection that the other has made will do.
  void send(VoterId to, const UseSource* endpoint, const VoterMessage& message);

 private:
  struct Link {
    std::unique_ptr<Channel> channel{};
    Instant opened{};
    Instant heard = Instant::min();
  };
  struct Peer {
    Link incoming;
    Link outgoing;
  };

  /// Returns false with errno set.
  bool listen(const std::string& address);
  void admit(std::string_view greeting, std::unique_ptr<Channel>& caller);
  void dial(VoterId to, const UseSource& endpoint);
  [[nodiscard]] Channel::Handlers handlers_for(VoterId peer, Link& link);
  void drop(Link& link);

  EventLoop& loop_;
  VoterId self_;
  std::string secret_;
  std::uint16_t port_;
  Duration silence_max_;
  Handlers handlers_;
  std::map<std::string, AuthenticatingListener> listeners_;
  std::map<VoterId, Peer> peers_;
};

}  // namespace trun
