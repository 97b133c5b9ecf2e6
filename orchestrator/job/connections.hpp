#pragma once

#include "orchestrator/job/context.hpp"

namespace trun {

/// Which hosts have an agent, and when each was last heard. They last from attempt to attempt.
class Connections {
 public:
  explicit Connections(Context& context)
      : context_(context), hosts_(context.spec.host_list.hosts.size()) {}

  /// Does nothing for a host that is connected, or being connected to.
  void dial(HostIndex host);
  /// False if the connection is no longer wanted.
  [[nodiscard]] bool accept(HostIndex host);
  void close(HostIndex host);
  void close_dials();

  void hear(HostIndex host) { hosts_[host].last_heard = context_.now; }
  [[nodiscard]] Instant last_heard(HostIndex host) const { return hosts_[host].last_heard; }
  /// A time in which the launcher did not run, and so could hear nobody.
  void excuse(Clock::duration gap);

  [[nodiscard]] bool is_open(HostIndex host) const { return hosts_[host].link == Link::open; }
  [[nodiscard]] bool is_closed(HostIndex host) const { return hosts_[host].link == Link::closed; }
  [[nodiscard]] bool all_closed() const { return unclosed_ == 0; }
  [[nodiscard]] std::vector<HostIndex> open_hosts() const;

 private:
  enum class Link : std::uint8_t { closed, dialling, open };
  struct Entry {
    Link link = Link::closed;
    Instant last_heard{};
  };

  Context& context_;
  std::vector<Entry> hosts_;
  std::size_t unclosed_ = 0;
};

}  // namespace trun
