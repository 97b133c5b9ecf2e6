#include "orchestrator/job/connections.hpp"

#include <algorithm>
#include <utility>

namespace trun {

void Connections::dial(HostIndex host) {
  if (!is_closed(host)) return;
  hosts_[host].state = ConnectionState::dialling;
  ++unclosed_;
  context_.actions.emplace_back(action::Connect{host});
}

bool Connections::accept(HostIndex host) {
  if (hosts_[host].state != ConnectionState::dialling) return false;
  hosts_[host] = {.state = ConnectionState::open, .last_heard = context_.now};
  return true;
}

void Connections::close(HostIndex host) {
  if (is_closed(host)) return;
  hosts_[host].state = ConnectionState::closed;
  --unclosed_;
  context_.actions.emplace_back(action::Disconnect{host});
}

void Connections::close_dials() {
  for (HostIndex host{}; host < hosts_.size(); ++host) {
    if (!is_open(host)) close(host);
  }
}

void Connections::hear(HostIndex host, const FromAgent& message) {
  Entry& entry = hosts_[host];
  const Instant now = context_.now;
  entry.last_heard = now;
  if (const auto* heartbeat = std::get_if<Heartbeat>(&message)) {
    entry.agent_began = now - heartbeat->sent;
  } else if (!entry.agent_began || now - entry.last_echo < context_.spec.timing.host_timeout / 4) {
    return;
  }
  // When a link suddenly slows, heartbeats are stuck behind the data that was already on its way.
  // That data proves as well that the host is heard, so it is answered in their place.
  entry.last_echo = now;
  context_.send({host}, Heartbeat{elapsed(*entry.agent_began, now)});
}

std::vector<HostIndex> Connections::silent_hosts() const {
  const Duration timeout = context_.spec.timing.host_timeout;
  std::vector<HostIndex> silent;
  std::vector<HostIndex> remote;
  bool is_any_remote_heard = false;
  for (const HostIndex host : open_hosts()) {
    const Duration silence = elapsed(last_heard(host), context_.now);
    if (silence >= timeout) silent.push_back(host);
    if (silence >= timeout || context_.spec.host_list.hosts[host].is_local) continue;
    remote.push_back(host);
    if (silence < timeout * 3 / 4) is_any_remote_heard = true;
  }
  // Hosts that fell silent together go together, so that none is taken for the cause.
  if (!silent.empty() && !is_any_remote_heard) {
    silent.insert(silent.end(), remote.begin(), remote.end());
  }
  return silent;
}

void Connections::excuse(Clock::duration gap) {
  for (Entry& host : hosts_) host.last_heard = std::min(host.last_heard + gap, context_.now);
}

std::vector<HostIndex> Connections::open_hosts() const {
  std::vector<HostIndex> open;
  for (HostIndex host{}; host < hosts_.size(); ++host) {
    if (is_open(host)) open.push_back(host);
  }
  return open;
}

}  // namespace trun
