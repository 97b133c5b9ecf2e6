// Tests whether hosts can reach each other's addresses.
#pragma once

#include <list>

#include "orchestrator/agent/send_to_launcher.hpp"
#include "transport/protocol/authenticating_listener.hpp"

namespace trun {

/// Both ends of the test that an address leads to a given host of this job. Question and answer
/// are digests of the job's token, so a stranger at that address learns nothing and cannot pass.
class Probes {
 public:
  Probes(EventLoop& loop, std::string token, HostIndex own_host, SendToLauncher send);

  /// Answers on each address that another host might use, and fills in its `probe_port`.
  void listen(std::vector<InterfaceAddress>& addresses);

  void probe(const ProbeTarget& target);

  /// Closes every port and connection.
  void close();

 private:
  struct Attempt {
    Attempt(EventLoop& loop, ProbeTarget wanted) : target(std::move(wanted)), timer(loop) {}
    ProbeTarget target;
    Timer timer;
    Descriptor socket;
    std::optional<Watcher> watcher;
    std::unique_ptr<Channel> channel;
  };
  void ask(Attempt& attempt);
  void conclude(Attempt& attempt, std::string failure);
  [[nodiscard]] std::string proof(std::string_view role, HostIndex host) const;

  EventLoop& loop_;
  std::string token_;
  HostIndex own_host_;
  SendToLauncher send_;
  std::list<AuthenticatingListener> listeners_;
  std::list<Attempt> attempts_;
};

}  // namespace trun
