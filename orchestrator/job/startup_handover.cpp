// The part of a start that only a job has which is to be handed over to its hosts.
#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/job/startup.hpp"

namespace trun {

void Startup::widen_plan() {
  const std::vector<Host>& hosts = spec_.host_list.hosts;
  Plan wide{.notes = plan_.notes};
  for (HostIndex host{}; host < hosts.size(); ++host) {
    if (!facts_[host]) {
      if (hosts[host].name == spec_.head) problems_.emplace(host, absent_.at(host));
      continue;
    }
    wide.add_node({.host = host, .name = hosts[host].name, .slots_used = 1});
    if (!planned_.insert(host).second) continue;
    // A spare must be as fit as any host, because nobody can mend it later.
    for (const Error& problem : facts_[host]->problems) problems_.emplace(host, problem);
    for (const Error& note : facts_[host]->notes) notes_.emplace(host, note.text());
  }
  plan_ = std::move(wide);
}

std::vector<action::HandOver::Ready> Startup::ready_hosts() const {
  const std::vector<InterfaceAddress> addresses = addresses_.value().addresses();
  const std::vector<JobFolder> places = folders({});
  std::vector<action::HandOver::Ready> ready;
  for (std::size_t at = 0; at < plan_.nodes.size(); ++at) {
    const HostIndex host = plan_.nodes[at].host;
    ready.push_back({host, {addresses[at].address, facts_[host].value().second_port}, places[at]});
  }
  return ready;
}

}  // namespace trun
