#include "orchestrator/job/connections.hpp"

#include <algorithm>
#include <utility>

namespace trun {

void Connections::dial(HostIndex host) {
  if (!is_closed(host)) return;
  hosts_[host].link = Link::dialling;
  ++unclosed_;
  context_.actions.emplace_back(action::Connect{host});
}

bool Connections::accept(HostIndex host) {
  if (hosts_[host].link != Link::dialling) return false;
  hosts_[host] = {Link::open, context_.now};
  return true;
}

void Connections::close(HostIndex host) {
  if (std::exchange(hosts_[host].link, Link::closed) == Link::closed) return;
  --unclosed_;
  context_.actions.emplace_back(action::Disconnect{host});
}

void Connections::close_dials() {
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (!is_open(host)) close(host);
  }
}

void Connections::excuse(Clock::duration gap) {
  for (Entry& host : hosts_) host.last_heard = std::min(host.last_heard + gap, context_.now);
}

std::vector<HostIndex> Connections::open_hosts() const {
  std::vector<HostIndex> open;
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (is_open(host)) open.push_back(host);
  }
  return open;
}

}  // namespace trun
