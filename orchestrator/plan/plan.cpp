#include "orchestrator/plan/plan.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t hosts_shown_max = 8;

/// Takes from the front of `some` all ranks that have the same `field` as the first.
std::span<const Rank> take_alike(const Plan& plan, std::span<const Rank>& some,
                                 std::uint32_t RankPlace::* field) {
  const std::uint32_t first = plan.ranks[some.front()].*field;
  const auto end =
      std::ranges::find_if(some, [&](Rank rank) { return plan.ranks[rank].*field != first; });
  const std::span<const Rank> taken(some.begin(), end);
  some = some.subspan(taken.size());
  return taken;
}

std::string format_indexes(const Plan& plan, std::span<const Rank> some) {
  std::vector<std::uint32_t> indexes;
  for (const Rank rank : some) indexes.push_back(plan.ranks[rank].index_in_role);
  return format_ranges(indexes);
}

std::string noun_for(const Role& role, std::size_t count) {
  return count == 1 ? role.name : role.name + "s";
}

std::string describe_one_role(const Plan& plan, std::span<const Rank> some) {
  const Role& role = plan.role_of(some.front());
  if (role.is_single) return formatted("the {} on {}", role.name, plan.node_of(some.front()).name);
  const std::string noun = noun_for(role, some.size());
  std::vector<std::string> groups;
  while (!some.empty()) {
    const auto here = take_alike(plan, some, &RankPlace::node);
    groups.push_back(
        formatted("{} on {}", format_indexes(plan, here), plan.node_of(here.front()).name));
  }
  return formatted("{} {}{}", noun, list_some(groups, hosts_shown_max),
                   groups.size() > hosts_shown_max ? " hosts" : "");
}

std::string name_one_role(const Plan& plan, std::span<const Rank> some) {
  const Role& role = plan.role_of(some.front());
  if (role.is_single) return "the " + role.name;
  return noun_for(role, some.size()) + " " + format_indexes(plan, some);
}

std::string word_by_role(const Plan& plan, std::span<const Rank> some, const auto& word) {
  std::vector<Rank> sorted(some.begin(), some.end());
  if (plan.roles.size() > 1) {
    std::ranges::sort(sorted, {}, [&](Rank rank) {
      return std::pair(plan.ranks[rank].role, plan.ranks[rank].index_in_role);
    });
  }
  std::vector<std::string> parts;
  for (std::span<const Rank> rest = sorted; !rest.empty();)
    parts.push_back(word(plan, take_alike(plan, rest, &RankPlace::role)));
  return join(parts, " and ");
}

}  // namespace

std::vector<Rank> Node::ranks() const {
  std::vector<Rank> all(rank_count);
  std::iota(all.begin(), all.end(), first_rank);
  return all;
}

std::vector<Rank> Plan::ranks_of(const Role& role) const {
  std::vector<Rank> members;
  for (Rank rank{}; rank < world_size(); ++rank) {
    if (&role_of(rank) == &role) members.push_back(rank);
  }
  return members;
}

std::vector<std::uint32_t> Plan::gpus_of(Rank rank) const {
  std::vector<std::uint32_t> indices;
  for (const VisibleGpu& gpu :
       std::span(node_of(rank).gpus).subspan(ranks[rank].first_gpu, ranks[rank].gpu_count)) {
    indices.push_back(gpu.index);
  }
  return indices;
}

std::string Plan::describe(std::span<const Rank> some) const {
  if (some.empty()) return "no " + main_role().name;
  return word_by_role(*this, some, describe_one_role);
}

std::string Plan::name_ranks(std::span<const Rank> some) const {
  return word_by_role(*this, some, name_one_role);
}

std::string Plan::count_ranks() const {
  std::vector<std::string> counts;
  for (const Role& role : roles) {
    if (!role.is_single) counts.push_back(count_of(ranks_of(role).size(), role.name));
  }
  return join(counts, " and ");
}

void Plan::add_node(Node node) {
  node.first_rank = Rank{world_size()};
  const auto add_rank = [&](std::size_t role, std::uint32_t slot) {
    const bool follows_own_role = !ranks.empty() && ranks.back().role == role;
    ranks.push_back({.node = static_cast<std::uint32_t>(nodes.size()),
                     .local_rank = world_size() - node.first_rank,
                     .slot = slot,
                     .role = static_cast<std::uint32_t>(role),
                     .index_in_role = follows_own_role ? ranks.back().index_in_role + 1 : 0});
  };
  for (std::size_t role = 0; role < roles.size(); ++role) {
    const std::uint32_t single_count = nodes.empty() ? 1 : 0;
    const std::uint32_t count = roles[role].is_single ? single_count : node.slots_used;
    for (std::uint32_t slot = 0; slot < count; ++slot) add_rank(role, slot);
  }
  node.rank_count = world_size() - node.first_rank;
  nodes.push_back(std::move(node));
}

}  // namespace trun
