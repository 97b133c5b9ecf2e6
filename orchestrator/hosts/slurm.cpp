#include "orchestrator/hosts/slurm.hpp"

#include <algorithm>
#include <set>

#include "orchestrator/hosts/host_collector.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

std::string value_of(const Variables& environment, const std::string& name) {
  return environment.contains(name) ? environment.at(name) : "";
}

/// "2(x3),1" is 2, 2, 2 and 1.
std::vector<std::uint32_t> task_counts(const std::string& text, std::size_t hosts) {
  std::vector<std::uint32_t> counts;
  for (const std::string_view run : split(text, ',')) {
    const std::size_t open = run.find("(x");
    const auto count = parse_unsigned(run.substr(0, open));
    const auto times = open == std::string_view::npos
                           ? 1
                           : parse_unsigned(run.substr(open + 2, run.size() - open - 3));
    if (!count || !times || *count == 0 || *count > ranks_per_host_max || *times > hosts) break;
    counts.insert(counts.end(), *times, static_cast<std::uint32_t>(*count));
  }
  if (counts.size() == hosts) return counts;
  throw UsageError(formatted("SLURM_TASKS_PER_NODE is {}, which does not fit the allocation's {}",
                             quote(text), count_of(hosts, "node")));
}

std::vector<Host> nodes_of(const Variables& environment) {
  try {
    HostCollector collector;
    collector.add_list(value_of(environment, "SLURM_JOB_NODELIST"), {}, "");
    return collector.take();
  } catch (const UsageError& error) {
    throw UsageError(formatted("SLURM_JOB_NODELIST: {}", std::string_view(error.what())));
  }
}

}  // namespace

HostList slurm_hosts(const Variables& environment) {
  if (parse_unsigned(value_of(environment, "SLURM_STEP_NUM_TASKS")) > 1U) {
    throw UsageError(
        "srun has started trun several times, and each would use every node\nrun trun once, "
        "without srun; it starts its own steps");
  }
  HostList list{.hosts = nodes_of(environment)};
  const std::string tasks = value_of(environment, "SLURM_TASKS_PER_NODE");
  if (tasks.empty()) return list;
  const std::vector<std::uint32_t> counts = task_counts(tasks, list.hosts.size());
  // One task a node is how people ask for room for a launcher. Unless tasks were asked for, Slurm
  // counts CPUs, which say nothing of ranks on GPUs.
  const bool were_asked =
      environment.contains("SLURM_NTASKS") || environment.contains("SLURM_NTASKS_PER_NODE");
  const bool are_slots = were_asked && std::ranges::max(counts) > 1;
  for (std::size_t at = 0; at < counts.size(); ++at)
    (are_slots ? list.hosts[at].slots : list.hosts[at].ranks_without_gpus) = counts[at];
  return list;
}

bool are_allocated(std::span<const Host> hosts, const Variables& environment) {
  std::set<std::string> names;
  for (const Host& node : nodes_of(environment)) names.insert(node.name);
  return std::ranges::all_of(
      hosts, [&](const Host& host) { return host.is_local || names.contains(host.name); });
}

}  // namespace trun
