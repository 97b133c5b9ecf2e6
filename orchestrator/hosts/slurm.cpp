#include "orchestrator/hosts/slurm.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "orchestrator/hosts/host_collector.hpp"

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
  // Under srun --pty, only the first task has a terminal, and the other shells have exited.
  const bool is_interactive =
      environment.contains("SLURM_PTY_PORT") && value_of(environment, "SLURM_PROCID") == "0";
  if (!is_interactive && parse_unsigned(value_of(environment, "SLURM_STEP_NUM_TASKS")) > 1U) {
    throw UsageError("srun has started trun several times, and each would use every node",
                     "run trun once, without srun; it starts its own steps");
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

bool needs_gres_for_steps(const Variables& environment) {
  return environment.contains("SLURM_GPUS") || environment.contains("SLURM_GPUS_PER_TASK") ||
         contains(value_of(environment, "SLURM_TRES_PER_TASK"), "gpu");
}

/// A line reads like "Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0-1),nic:1".
Variables gres_by_node(std::string_view details) {
  Variables gres;
  for (const std::string_view line : split(details, '\n')) {
    const auto words = split_words(line);
    if (words.size() < 2 || !words.front().starts_with("Nodes=") ||
        !words.back().starts_with("GRES="))
      continue;
    std::uint64_t gpus = 0;
    for (const std::string_view item :
         split(words.back().substr(words.back().find('=') + 1), ',')) {
      const auto parts = split(split(item, '(').front(), ':');
      if (parts.front() == "gpu") gpus += parse_unsigned(parts.back()).value_or(0);
    }
    for (const Host& node :
         nodes_of({{"SLURM_JOB_NODELIST",
                    std::string(words.front().substr(words.front().find('=') + 1))}}))
      gres[node.name] = gpus == 0 ? "none" : formatted("gpu:{}", gpus);
  }
  return gres;
}

bool are_allocated(std::span<const Host> hosts, const Variables& environment) {
  std::set<std::string> names;
  for (const Host& node : nodes_of(environment)) names.insert(node.name);
  return std::ranges::all_of(
      hosts, [&](const Host& host) { return host.is_local || names.contains(host.name); });
}

}  // namespace trun
