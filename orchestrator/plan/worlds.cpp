#include "orchestrator/plan/worlds.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace trun {
namespace {

/// The hosts' order follows the roles', so the job's first rank is its first role's.
Plan merge_worlds(std::vector<Plan> worlds) {
  Plan plan{.roles = {}};
  std::vector<HostIndex> hosts;
  for (const Plan& world : worlds) {
    plan.roles.push_back(world.main_role());
    for (const Node& node : world.nodes) {
      if (std::ranges::count(hosts, node.host) == 0) hosts.push_back(node.host);
    }
  }
  for (const HostIndex host : hosts) {
    Node merged{.host = host, .name = "", .first_rank = Rank{plan.world_size()}};
    for (std::uint32_t role = 0; role < worlds.size(); ++role) {
      const auto node = std::ranges::find(worlds[role].nodes, host, &Node::host);
      if (node == worlds[role].nodes.end()) continue;
      for (const Rank rank : node->ranks()) {
        RankPlace& place = plan.ranks.emplace_back(worlds[role].ranks[rank]);
        place.node = static_cast<std::uint32_t>(plan.nodes.size());
        place.role = role;
        place.first_gpu += static_cast<std::uint32_t>(merged.gpus.size());
      }
      merged.name = node->name;
      merged.slots_used = merged.rank_count += node->rank_count;
      merged.gpus.insert(merged.gpus.end(), node->gpus.begin(), node->gpus.end());
    }
    plan.nodes.push_back(std::move(merged));
  }
  plan.worlds = std::move(worlds);
  return plan;
}

/// Keeps what the roles that have been placed leave to the others.
class WorldPlacer {
 public:
  WorldPlacer(std::span<const Host> hosts, const HostFacts& facts, const PlanRequest& request,
              Vacancies vacancies)
      : hosts_(hosts.begin(), hosts.end()),
        facts_(facts),
        request_(request),
        vacancies_(std::move(vacancies)) {}

  /// Returns nothing if a role does not fit, and may not share. Throws UsageError.
  std::optional<Plan> place_all(bool may_share) {
    // A role that can run anywhere must not take the only hosts of another.
    std::vector<std::size_t> order(request_.worlds.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(
        order, [this](std::size_t at) { return !request_.worlds[at].select.empty(); });
    std::vector<Plan> worlds(order.size());
    std::vector<std::string> notes;
    for (const std::size_t at : order) {
      const RoleRequest& role = request_.worlds[at];
      try {
        std::optional<Plan> world = place_one(role, may_share, notes);
        if (!world) return std::nullopt;
        take(*world);
        worlds[at] = std::move(*world);
      } catch (const UsageError& error) {
        throw UsageError(formatted("role {}: {}", role.role.name, error.message()), error.hint());
      }
    }
    Plan plan = merge_worlds(std::move(worlds));
    plan.notes = std::move(notes);
    return plan;
  }

 private:
  std::optional<Plan> place_one(const RoleRequest& role, bool may_share,
                                std::vector<std::string>& notes) const {
    PlanRequest request = request_;
    request.worlds.clear();
    request.roles = {role.role};
    request.ranks = role.ranks;
    if (role.gpus_per_rank) request.gpus_per_rank = role.gpus_per_rank;
    HostFacts facts = facts_;
    for (HostIndex host{}; host < hosts_.size(); ++host) {
      const auto matches = [&](const LabelRule& rule) { return rule.matches(hosts_[host]); };
      if (!std::ranges::all_of(role.select, matches)) facts[host].reset();
    }
    const Plan ideal = make_plan(hosts_, facts, request);
    std::optional<Plan> plan = fit_plan(hosts_, facts, request, ideal, vacancies_);
    if (plan || !may_share) return plan;
    if (request.gpus_per_rank > 0.0) {
      throw UsageError("the other roles leave it too few GPUs",
                       "lower an n or a gpus-per-rank, or add hosts");
    }
    if (!ideal.nodes.front().gpus.empty())
      notes.push_back(
          formatted("ranks outnumber GPUs, so role {} will share them", role.role.name));
    return prefer_free_gpus(hosts_, facts, request, ideal, vacancies_);
  }

  void take(const Plan& world) {
    for (const Node& node : world.nodes) {
      if (std::optional<std::uint32_t>& slots = hosts_[node.host].slots) {
        *slots -= node.slots_used;
      } else {
        vacancies_[node.host].slots_taken += node.slots_used;
      }
    }
    for (Rank rank{}; rank < world.world_size(); ++rank) {
      Vacancy& vacancy = vacancies_[world.node_of(rank).host];
      for (const std::uint32_t gpu : world.gpus_of(rank)) {
        vacancy.gpus_taken[gpu] += world.ranks[rank].gpu_share;
        vacancy.own_gpus.erase(gpu);
      }
    }
  }

  std::vector<Host> hosts_;
  const HostFacts& facts_;
  const PlanRequest& request_;
  Vacancies vacancies_;
};

}  // namespace

Plan plan_worlds(std::span<const Host> hosts, const HostFacts& facts, const PlanRequest& request) {
  return WorldPlacer(hosts, facts, request, Vacancies(hosts.size())).place_all(true).value();
}

std::optional<Plan> fit_worlds(std::span<const Host> hosts, const HostFacts& facts,
                               const PlanRequest& request, const Plan& ideal,
                               const Vacancies& vacancies) {
  const auto is_untouched = [&](const Node& node) {
    const Vacancy& vacancy = vacancies[node.host];
    const auto is_free = [&](const VisibleGpu& gpu) { return vacancy.taken_of(gpu) == 0; };
    return node.gpus.empty() ? vacancy.slots_taken == 0 : std::ranges::all_of(node.gpus, is_free);
  };
  if (std::ranges::all_of(ideal.nodes, is_untouched)) return ideal;
  try {
    return WorldPlacer(hosts, facts, request, vacancies).place_all(false);
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

}  // namespace trun
