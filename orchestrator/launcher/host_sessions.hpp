// The launch machine's connections to its agents.
#pragma once

#include <span>

#include "orchestrator/hosts/host.hpp"
#include "orchestrator/launcher/head_link.hpp"
#include "transport/connect/dialer.hpp"
#include "transport/protocol/agent/messages.hpp"
#include "transport/protocol/channel.hpp"

namespace trun {

/// Dials hosts, and carries messages to and from their agents. A host has at most one session.
class HostSessions {
 public:
  /// These run from the loop, and never for a session that `disconnect` has ended. A ProtocolError
  /// from `on_message` ends the session.
  struct Handlers {
    std::function<void(HostIndex)> on_connected;
    std::function<void(HostIndex, FromAgent)> on_message;
    /// The host could not be reached, or its connection has ended.
    std::function<void(HostIndex, const Error&)> on_end;
  };

  /// `hosts` must outlive this.
  HostSessions(EventLoop& loop, const std::vector<Host>& hosts, DialOptions options,
               Handlers handlers);

  /// From now on, hosts are reached through their voters.
  void dial_through(HeadLink& head) { head_ = &head; }
  void connect(HostIndex host);
  void disconnect(HostIndex host);
  void make_room_for_new_hosts() { sessions_.resize(hosts_.size()); }
  /// Gives up every connection that is not through yet.
  void cancel_dials() { dialer_.cancel(); }

  /// The message is encoded once. Hosts without a session are skipped.
  void send(std::span<const HostIndex> hosts, const ToAgent& message);

  /// Returns how much of trun's own binary is still to be sent.
  [[nodiscard]] std::uint64_t bytes_to_upload() const { return dialer_.bytes_to_upload(); }

 private:
  struct Session {
    std::uint64_t serial = 0;  ///< Each connect and disconnect adds 1, so a stale dial shows.
    std::unique_ptr<Channel> channel;
  };

  void adopt(HostIndex host, std::unique_ptr<ByteStream> stream);

  EventLoop& loop_;
  const std::vector<Host>& hosts_;
  Handlers handlers_;
  Dialer dialer_;
  HeadLink* head_ = nullptr;
  std::vector<Session> sessions_;
};

}  // namespace trun
