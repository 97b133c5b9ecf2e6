#include "orchestrator/job/hosts_left_out.hpp"

#include "base/text.hpp"

namespace trun {

std::vector<std::string> describe_unused_hosts(const JobSpec& spec, const Plan& plan,
                                               std::set<HostIndex> explained) {
  std::vector<std::string> notes = spec.hosts_filtered_out;
  for (const Node& node : plan.nodes) explained.insert(node.host);
  std::vector<std::string> names;
  for (HostIndex host{}; host < spec.host_list.hosts.size(); ++host) {
    if (!explained.contains(host)) names.push_back(spec.host_list.hosts[host].name);
  }
  if (names.empty()) return notes;
  notes.push_back(formatted("{}: not needed for {}{}", list_some(names), plan.count_ranks(),
                            spec.restarts.most > 0 ? ", unless another host is lost" : ""));
  return notes;
}

}  // namespace trun
