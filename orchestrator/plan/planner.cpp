#include "orchestrator/plan/planner.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.hpp"
#include "orchestrator/plan/capacity.hpp"
#include "orchestrator/plan/worlds.hpp"

namespace trun {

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

Plan make_plan(std::span<const Host> hosts, const HostFacts& facts, const PlanRequest& request) {
  if (!request.worlds.empty()) return plan_worlds(hosts, facts, request);
  std::vector<Node> candidates;
  std::vector<Capacity> capacities;
  for (HostIndex index{}; index < hosts.size(); ++index) {
    const std::optional<Facts>& known = facts[index];
    if (!known) continue;
    const Node& node = candidates.emplace_back(node_for(hosts, index, *known, request));
    capacities.push_back(
        capacity_of(hosts[index], *known, static_cast<std::uint32_t>(node.gpus.size()), request));
  }

  const std::vector<std::uint32_t> counts = place(capacities, request);
  Plan plan{.roles = request.roles};
  std::vector<std::string> crowded;
  std::vector<std::string> hiding;
  for (std::size_t at = 0; at < candidates.size(); ++at) {
    Node& node = candidates[at];
    if (counts[at] == 0) continue;
    node.slots_used = counts[at];
    if (!request.gpus_per_rank && !node.gpus.empty() && node.slots_used > node.gpus.size()) {
      crowded.push_back(formatted("{} ({} ranks, {})", node.name, node.slots_used,
                                  count_of(node.gpus.size(), "GPU")));
    }
    const std::size_t available = node.gpus.size();
    add_with_gpus(plan, std::move(node), request);
    if (const Node& added = plan.nodes.back();
        !request.gpus_per_rank && added.gpus.size() < available) {
      hiding.push_back(
          formatted("{} of {} on {}", added.gpus.size(), count_of(available, "GPU"), added.name));
    }
  }

  if (!hiding.empty()) {
    plan.notes.push_back(
        formatted("the job sees only {}; --gpus-per-rank all, or a number, gives a rank more",
                  list_some(hiding, 3)));
  }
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
                                const PlanRequest& request, const Plan& usual) {
  if (!request.worlds.empty()) return make_plan(hosts, facts, request);
  std::set<HostIndex> spares;
  for (HostIndex index{}; index < hosts.size(); ++index) {
    if (facts[index]) spares.insert(index);
  }
  for (const Node& node : usual.nodes) spares.erase(node.host);

  Plan plan{.roles = request.roles};
  for (const Node& old : usual.nodes) {
    const auto fitting = [&](HostIndex index) -> std::optional<Node> {
      if (!facts[index]) return std::nullopt;
      Node node = node_for(hosts, index, *facts[index], request);
      const auto gpus = static_cast<std::uint32_t>(node.gpus.size());
      if (gpus < old.gpus.size() ||
          capacity_of(hosts[index], *facts[index], gpus, request).limit < old.slots_used) {
        return std::nullopt;
      }
      return node;
    };
    std::optional<Node> node = fitting(old.host);
    for (auto spare = spares.begin(); !node && spare != spares.end(); ++spare)
      node = fitting(*spare);
    if (!node) return std::nullopt;
    spares.erase(node->host);
    node->slots_used = old.slots_used;
    add_with_gpus(plan, std::move(*node), request);
  }

  return plan;
}

std::size_t count_usable_gpus(std::span<const Host> hosts, const HostFacts& facts,
                              const PlanRequest& request) {
  std::size_t count = 0;
  for (HostIndex index{}; index < hosts.size(); ++index) {
    if (const auto& known = facts[index])
      count += node_for(hosts, index, *known, request).gpus.size();
  }
  return count;
}

std::optional<std::string> describe_lack(std::span<const Host> hosts, HostIndex index,
                                         const Facts& facts, const PlanRequest& request,
                                         const std::optional<Plan>& usual) try {
  const auto gpus = static_cast<std::uint32_t>(node_for(hosts, index, facts, request).gpus.size());
  std::string has = "it has " + count_of(gpus, "usable GPU");
  if (gpus < facts.gpus.size()) has += formatted(" of {}", facts.gpus.size());
  const auto unfit =
      std::ranges::find_if(facts.gpus, [](const Gpu& gpu) { return !gpu.unfit.empty(); });
  if (unfit != facts.gpus.end())
    has += formatted(" (GPU {} is unfit: {})", unfit->index, unfit->unfit);
  if (capacity_of(hosts[index], facts, gpus, request).limit == 0) {
    if (hosts[index].slots == 0U) return "the host list gives it no slot";
    if (request.gpus_per_rank.value_or(whole_host) == whole_host) return has;
    return formatted("{}, and --gpus-per-rank is {}", has, *request.gpus_per_rank);
  }
  if (!usual) return std::nullopt;
  const auto old = std::ranges::find(usual->nodes, index, &Node::host);
  if (old == usual->nodes.end() || gpus >= old->gpus.size()) return std::nullopt;
  return formatted("{}, and its ranks had {}", has, old->gpus.size());
} catch (const UsageError& error) {
  return error.what();
}

std::vector<HostIndex> hosts_to_ask(std::span<const Host> hosts, const PlanRequest& request) {
  std::vector<HostIndex> wanted(hosts.size());
  std::iota(wanted.begin(), wanted.end(), HostIndex{0});
  if (request.gpus_per_rank.value_or(0) > 0 || request.rank_per || !request.worlds.empty())
    return wanted;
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
