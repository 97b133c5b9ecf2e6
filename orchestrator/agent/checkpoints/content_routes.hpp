// The ways by which a host's checkpoint content reaches other hosts, and theirs reaches it.
#pragma once

#include <set>

#include "orchestrator/agent/staging/peer_links.hpp"

namespace trun {

/// Serves a store, and opens links to other hosts' stores: directly, or else through the launcher.
class ContentRoutes {
 public:
  using Send = std::function<void(const FromAgent&)>;

  /// `serving` must outlive this.
  ContentRoutes(EventLoop& loop, BackgroundThread& serving, const Survey& survey,
                const Store& store, std::vector<InterfaceAddress> addresses, Send send);

  /// The likeliest one comes first.
  [[nodiscard]] const std::vector<UseSource>& ports() const { return ports_; }

  /// Calls back with a link, which stays open until the next call.
  void open(const ContentSource& source, std::function<void(ContentLink)> done);
  /// Throws ProtocolError.
  void receive(const Relayed& relayed);
  /// Returns false unless this is fetching from the launcher.
  bool receive(ContentBlock& block);
  void close();

 private:
  void try_port(ContentSource source, std::function<void(ContentLink)> done);
  [[nodiscard]] ContentLink link_through_launcher(std::optional<HostIndex> host);
  void relay(HostIndex peer, const ToAgent& message) const;

  EventLoop& loop_;
  BackgroundThread& serving_;
  std::string secret_;
  Duration patience_;
  Send send_;
  Locate locate_;
  std::vector<UseSource> ports_;
  std::optional<FilePort> file_port_;
  std::map<HostIndex, ContentSender> relayed_senders_;
  std::set<std::pair<std::string, std::uint16_t>> unreachable_;
  std::unique_ptr<PeerLink> peer_;
  std::shared_ptr<Mailbox<ContentBlock>> blocks_;  ///< This is set while a link is not direct.
  bool is_from_launcher_ = false;
};

}  // namespace trun
