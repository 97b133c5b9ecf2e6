// The state of the connection to each host.
#pragma once

#include "orchestrator/job/context.hpp"

namespace trun {

/// Knows which hosts have an agent, and when each was last heard. Connections last from attempt to
/// attempt.
class Connections {
 public:
  explicit Connections(Context& context)
      : context_(context), hosts_(context.spec.host_list.hosts.size()) {}

  /// Does nothing for a host that is connected, or being connected to.
  void make_room_for_new_hosts() { hosts_.resize(context_.spec.host_list.hosts.size()); }
  void dial(HostIndex host);
  /// Returns false if the connection is no longer wanted.
  [[nodiscard]] bool accept(HostIndex host);
  void close(HostIndex host);
  void close_dials();

  /// Notes that the host is alive, and renews its lease where that is due.
  void hear(HostIndex host, const FromAgent& message);
  [[nodiscard]] Instant last_heard(HostIndex host) const { return hosts_[host].last_heard; }
  /// Overlooks a time in which the launcher did not run, and so could hear nobody.
  void excuse(Clock::duration gap);

  [[nodiscard]] bool is_open(HostIndex host) const {
    return hosts_[host].state == ConnectionState::open;
  }
  [[nodiscard]] bool is_closed(HostIndex host) const {
    return hosts_[host].state == ConnectionState::closed;
  }
  [[nodiscard]] bool all_closed() const { return unclosed_ == 0; }
  [[nodiscard]] std::vector<HostIndex> open_hosts() const;
  /// Returns the hosts that are to be given up for their silence.
  [[nodiscard]] std::vector<HostIndex> silent_hosts() const;

 private:
  enum class ConnectionState : std::uint8_t { closed, dialling, open };
  struct Entry {
    ConnectionState state = ConnectionState::closed;
    Instant last_heard{};
    Instant last_echo{};
    /// The agent's clock read zero at this time, or earlier. It is absent before any heartbeat.
    std::optional<Instant> agent_began{};
  };

  Context& context_;
  std::vector<Entry> hosts_;
  std::size_t unclosed_ = 0;
};

}  // namespace trun
