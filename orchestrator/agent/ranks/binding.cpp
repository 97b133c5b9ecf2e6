#include "orchestrator/agent/ranks/binding.hpp"

#include <sched.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

std::optional<std::uint32_t> first_number_in(const std::string& path) {
  const std::string text = read_file(path, 4096).value_or("");
  return parse_unsigned(text.substr(0, text.find_first_not_of("0123456789")));
}

std::vector<Cpu> usable_cpus() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::set<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>> by_node_and_core;
  for (std::uint32_t number = 0; number < CPU_SETSIZE; ++number) {
    if (!CPU_ISSET(number, &allowed)) continue;
    const std::string folder = formatted("/sys/devices/system/cpu/cpu{}", number);
    std::uint32_t node = 0;
    for (const std::string& name : list_folder(folder)) {
      if (name.starts_with("node"))
        node = static_cast<std::uint32_t>(parse_unsigned(name.substr(4)).value_or(0));
    }
    by_node_and_core.emplace(
        node, first_number_in(folder + "/topology/thread_siblings_list").value_or(number), number);
  }
  std::vector<Cpu> cpus;
  cpus.reserve(by_node_and_core.size());
  for (const auto& [node, core, number] : by_node_and_core) cpus.push_back({number, node});
  return cpus;
}

/// Nothing if they are on several nodes.
std::optional<std::uint32_t> node_of(std::span<const std::uint32_t> indices,
                                     std::span<const Gpu> gpus) {
  std::set<std::optional<std::uint32_t>> nodes;
  for (const Gpu& gpu : gpus) {
    constexpr std::size_t address_bytes = 12;  // nvidia-smi pads the domain to eight digits.
    if (std::ranges::count(indices, gpu.index) == 0 || gpu.pci.size() < address_bytes) continue;
    nodes.insert(first_number_in("/sys/bus/pci/devices/" +
                                 lowercase(gpu.pci.substr(gpu.pci.size() - address_bytes)) +
                                 "/numa_node"));
  }
  return nodes.size() == 1 ? *nodes.begin() : std::nullopt;
}

}  // namespace

std::vector<std::vector<std::uint32_t>> share_cpus(
    Binding binding, std::span<const Cpu> cpus,
    std::span<const std::optional<std::uint32_t>> gpu_nodes) {
  std::map<std::uint32_t, std::vector<std::uint32_t>> cpus_by_node;
  for (const Cpu& cpu : cpus) cpus_by_node[cpu.numa_node].push_back(cpu.number);
  std::map<std::uint32_t, std::vector<std::size_t>> ranks_by_node;
  for (std::size_t rank = 0; rank < gpu_nodes.size() && !cpus.empty() && binding != Binding::none;
       ++rank) {
    const bool near_gpu = gpu_nodes[rank] && cpus_by_node.contains(*gpu_nodes[rank]);
    if (!near_gpu && binding == Binding::automatic) continue;
    ranks_by_node[near_gpu ? *gpu_nodes[rank]
                           : cpus[rank * cpus.size() / gpu_nodes.size()].numa_node]
        .push_back(rank);
  }
  std::vector<std::vector<std::uint32_t>> shares(gpu_nodes.size());
  // Unasked, trun does not take away CPUs that no other rank would use.
  if (binding == Binding::automatic && ranks_by_node.size() < cpus_by_node.size()) return shares;
  for (const auto& [node, ranks] : ranks_by_node) {
    const std::span<const std::uint32_t> own = cpus_by_node[node];
    for (std::size_t at = 0; at < ranks.size(); ++at) {
      const auto share = binding == Binding::core
                             ? own.subspan(at * own.size() / ranks.size(),
                                           std::max<std::size_t>(own.size() / ranks.size(), 1))
                             : own;
      shares[ranks[at]].assign(share.begin(), share.end());
    }
  }
  return shares;
}

std::vector<std::vector<std::uint32_t>> cpus_of_ranks(const Start& start,
                                                      std::span<const Gpu> gpus) {
  std::vector<std::optional<std::uint32_t>> gpu_nodes;
  gpu_nodes.reserve(start.ranks.size());
  for (const RankStart& rank : start.ranks) gpu_nodes.push_back(node_of(rank.gpus, gpus));
  const bool binds =
      start.binding != Binding::none && (start.binding != Binding::automatic || !gpus.empty());
  return share_cpus(start.binding, binds ? usable_cpus() : std::vector<Cpu>(), gpu_nodes);
}

}  // namespace trun
