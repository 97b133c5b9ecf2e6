#include "orchestrator/plan/plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "orchestrator/plan/placement.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

std::vector<VisibleGpu> usable_gpus(const Host& host, const Facts& facts) {
  std::vector<VisibleGpu> visible = visible_gpus(facts.gpus, facts.gpu_mask);
  if (!host.gpus) return visible;
  std::vector<VisibleGpu> listed;
  for (const std::uint32_t index : *host.gpus) {
    if (std::ranges::count(facts.gpus, index, &Gpu::index) == 0) {
      throw UsageError(formatted("the host list gives {} GPU {}, but nvidia-smi shows {} there",
                                 host.name, index, count_of(facts.gpus.size(), "GPU")));
    }
    const auto gpu = std::ranges::find(visible, index, &VisibleGpu::index);
    if (gpu != visible.end()) listed.push_back(*gpu);
  }
  return listed;
}

/// For a fraction. The margin lets 0.1 give 10 although it is a little more in binary.
std::uint32_t ranks_per_gpu(double gpus_per_rank) {
  constexpr double margin = 1e-9;
  return static_cast<std::uint32_t>(
      std::min<double>(1 / gpus_per_rank + margin, ranks_per_host_max));
}

Capacity capacity_of(const Host& host, std::uint32_t cores, std::uint32_t gpus,
                     const Request& request) {
  const std::uint32_t without_gpus =
      request.pool ? std::clamp(cores, 1U, ranks_per_host_max)
                   : host.ranks_without_gpus.value_or(request.ranks_without_gpus);
  Capacity capacity{.host = host.name,
                    .usual = host.slots.value_or(gpus > 0 ? gpus : without_gpus),
                    .limit = host.slots.value_or(ranks_per_host_max)};
  if (const double share = request.gpus_per_rank.value_or(0); share > 0) {
    const std::uint32_t fitting =
        share < 1 ? gpus * ranks_per_gpu(share) : gpus / static_cast<std::uint32_t>(share);
    capacity.usual = capacity.limit = std::min(capacity.limit, fitting);
  }
  if (request.rank_per) {
    const std::uint32_t count = request.rank_per == RankPer::cpu || gpus == 0 ? cores : gpus;
    if (request.rank_per == RankPer::gpu && gpus == 0) {
      throw UsageError(
          formatted("--nproc-per-node gpu: {} has no GPU; use auto, cpu or a number", host.name));
    }
    capacity.usual = capacity.limit = std::min(capacity.limit, count);
  }
  if (request.ranks_per_host) {
    if (capacity.limit < *request.ranks_per_host && !request.ranks) {
      throw UsageError(
          formatted("--nproc-per-node {} does not fit on {}, whose slots and GPUs allow {}; lower "
                    "it, or use -n",
                    *request.ranks_per_host, host.name, capacity.limit));
    }
    capacity.usual = capacity.limit = std::min(capacity.limit, *request.ranks_per_host);
  }
  capacity.preference = static_cast<std::size_t>(std::ranges::count_if(
      request.prefer, [&](const LabelRule& rule) { return rule.matches(host); }));
  return capacity;
}

void add_driver(Plan& plan) {
  plan.is_pool = true;
  for (RankPlace& rank : std::span(plan.ranks).first(plan.nodes.front().rank_count))
    ++rank.local_rank;
  for (Node& node : plan.nodes) ++(node.first_rank == 0 ? node.rank_count : node.first_rank);
  plan.ranks.insert(plan.ranks.begin(), RankPlace{});
}

Node node_for(std::span<const Host> hosts, HostIndex index, const Facts& facts,
              const Request& request) {
  const bool without_gpus = request.gpus_per_rank == 0.0;
  Node node{.host = index, .name = hosts[index].name};
  if (!without_gpus) node.gpus = usable_gpus(hosts[index], facts);
  node.masks_gpus = without_gpus || !facts.gpus.empty();
  return node;
}

void add_ranks(Plan& plan, Node node, const Request& request) {
  const auto available = static_cast<std::uint32_t>(node.gpus.size());
  const double share = request.gpus_per_rank.value_or(available > 0 ? 1 : 0);
  std::uint32_t used = 0;
  for (std::uint32_t local = 0; local < node.rank_count; ++local) {
    RankPlace rank{.node = static_cast<std::uint32_t>(plan.nodes.size()), .local_rank = local};
    if (share > 0 && available > 0) {
      rank.gpu_count = static_cast<std::uint32_t>(std::ceil(share));
      rank.first_gpu =
          share < 1 ? local / ranks_per_gpu(share) : local * rank.gpu_count % available;
    }
    used = std::max(used, rank.first_gpu + rank.gpu_count);
    plan.ranks.push_back(rank);
  }
  node.gpus.resize(used);
  plan.nodes.push_back(std::move(node));
}

}  // namespace

std::vector<std::uint32_t> Plan::gpus_of(Rank rank) const {
  std::vector<std::uint32_t> indices;
  for (const VisibleGpu& gpu :
       std::span(node_of(rank).gpus).subspan(ranks[rank].first_gpu, ranks[rank].gpu_count)) {
    indices.push_back(gpu.index);
  }
  return indices;
}

std::string Plan::describe(std::span<const Rank> some) const {
  if (is_pool && !some.empty() && some.front() == 0) {
    return "the driver on " + nodes.front().name +
           (some.size() > 1 ? " and " + describe(some.subspan(1)) : "");
  }
  const std::string noun = std::string(is_pool ? "worker" : "rank") + (some.size() == 1 ? "" : "s");
  std::vector<std::string> groups;
  while (!some.empty()) {
    const Node& node = node_of(some.front());
    const auto here = static_cast<std::size_t>(
        std::ranges::lower_bound(some, node.first_rank + node.rank_count) - some.begin());
    std::vector<Rank> numbers(some.begin(), some.begin() + static_cast<std::ptrdiff_t>(here));
    for (Rank& number : numbers) number -= is_pool ? 1 : 0;
    groups.push_back(formatted("{} on {}", format_ranges(numbers), node.name));
    some = some.subspan(here);
  }
  constexpr std::size_t hosts_shown_max = 8;
  return formatted("{} {}{}", noun, list_some(groups, hosts_shown_max),
                   groups.size() > hosts_shown_max ? " hosts" : "");
}

HostFacts assumed_facts(std::span<const Host> hosts) {
  HostFacts all;
  for (const Host& host : hosts) {
    Facts facts;
    if (host.gpus) {
      for (const std::uint32_t index : *host.gpus) facts.gpus.push_back({.index = index});
    }
    all.emplace_back(std::move(facts));
  }
  return all;
}

Plan make_plan(std::span<const Host> hosts, const HostFacts& facts, const Request& request) {
  std::vector<Node> candidates;
  std::vector<Capacity> capacities;
  for (HostIndex index = 0; index < hosts.size(); ++index) {
    const std::optional<Facts>& known = facts[index];
    if (!known) continue;
    const Node& node = candidates.emplace_back(node_for(hosts, index, *known, request));
    capacities.push_back(capacity_of(hosts[index], known->cores,
                                     static_cast<std::uint32_t>(node.gpus.size()), request));
  }

  const std::vector<std::uint32_t> counts = place(capacities, request);
  Plan plan;
  std::vector<std::string> crowded;
  for (std::size_t at = 0; at < candidates.size(); ++at) {
    Node& node = candidates[at];
    if (counts[at] == 0) continue;
    node.first_rank = plan.world_size();
    node.rank_count = counts[at];
    if (!request.gpus_per_rank && !node.gpus.empty() && node.rank_count > node.gpus.size()) {
      crowded.push_back(formatted("{} ({} ranks, {})", node.name, node.rank_count,
                                  count_of(node.gpus.size(), "GPU")));
    }
    add_ranks(plan, std::move(node), request);
  }
  if (request.pool) add_driver(plan);
  if (!crowded.empty()) {
    plan.notes.push_back(
        formatted("ranks outnumber GPUs and will share them on {}", list_some(crowded)));
  }
  for (const LabelRule& rule : request.prefer) {
    if (std::ranges::none_of(hosts, [&](const Host& host) { return rule.matches(host); })) {
      plan.notes.push_back(formatted("--prefer {} matches no host", rule.text));
    }
  }
  return plan;
}

std::optional<Plan> repeat_plan(std::span<const Host> hosts, const HostFacts& facts,
                                const Request& request, const Plan& usual) {
  std::set<HostIndex> spares;
  for (HostIndex index = 0; index < hosts.size(); ++index) {
    if (facts[index]) spares.insert(index);
  }
  for (const Node& node : usual.nodes) spares.erase(node.host);

  Plan plan;
  for (const Node& old : usual.nodes) {
    const std::uint32_t count = old.rank_count - (usual.is_pool && old.first_rank == 0 ? 1 : 0);
    const auto fitting = [&](HostIndex index) -> std::optional<Node> {
      if (!facts[index]) return std::nullopt;
      Node node = node_for(hosts, index, *facts[index], request);
      const auto gpus = static_cast<std::uint32_t>(node.gpus.size());
      if (gpus < old.gpus.size() ||
          capacity_of(hosts[index], facts[index]->cores, gpus, request).limit < count) {
        return std::nullopt;
      }
      return node;
    };
    std::optional<Node> node = fitting(old.host);
    for (auto spare = spares.begin(); !node && spare != spares.end(); ++spare)
      node = fitting(*spare);
    if (!node) return std::nullopt;
    spares.erase(node->host);
    node->first_rank = plan.world_size();
    node->rank_count = count;
    add_ranks(plan, std::move(*node), request);
  }
  if (request.pool) add_driver(plan);
  return plan;
}

std::vector<HostIndex> hosts_to_ask(std::span<const Host> hosts, const Request& request) {
  std::vector<HostIndex> wanted(hosts.size());
  std::iota(wanted.begin(), wanted.end(), 0);
  if (request.gpus_per_rank.value_or(0) > 0 || request.rank_per) return wanted;
  // From here on, GPUs can change how ranks are shared out, but not whether they fit.
  const Plan plan = make_plan(hosts, assumed_facts(hosts), request);
  // More GPUs let the other policies stop at an earlier host, but could lead this one to any.
  if (request.placement == Placement::strict_pack &&
      !std::ranges::all_of(hosts, [](const Host& host) { return host.slots.has_value(); })) {
    return wanted;
  }
  wanted.clear();
  for (const Node& node : plan.nodes) wanted.push_back(node.host);
  return wanted;
}

}  // namespace trun
