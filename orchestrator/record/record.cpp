#include "orchestrator/record/record.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {

namespace {

Plan plan_of_roles(const std::vector<RankStatus>& ranks) {
  Plan plan{.roles = {}};
  for (const RankStatus& rank : ranks) {
    const std::string name = printable(rank.role);
    auto role = std::ranges::find(plan.roles, name, &Role::name);
    if (role == plan.roles.end()) role = plan.roles.insert(role, {.name = name});
    if (plan.nodes.empty() || plan.nodes.back().name != printable(rank.host))
      plan.nodes.push_back({.name = printable(rank.host)});
    plan.ranks.push_back({.node = static_cast<std::uint32_t>(plan.nodes.size() - 1),
                          .role = static_cast<std::uint32_t>(role - plan.roles.begin()),
                          .index_in_role = rank.index_in_role});
  }
  return plan;
}

}  // namespace

Plan recorded_plan(const JobStatus& status, const std::vector<RankStatus>& ranks) {
  if (!status.tasks && !ranks.empty() && !ranks.front().role.empty()) return plan_of_roles(ranks);
  // A record of trun 0.1 lists no roles, but only a pool's has counts of tasks.
  Plan plan{.roles = status.tasks ? pool_roles() : gang_roles()};
  // The record does not group ranks into nodes, so each slot becomes a node of its own.
  while (plan.world_size() < ranks.size()) {
    plan.add_node({.name = printable(ranks[plan.world_size()].host), .slots_used = 1});
  }
  plan.ranks.resize(ranks.size());
  return plan;
}

std::string describe_folders(const std::vector<JobFolder>& folders) {
  constexpr std::size_t shown_max = 4;
  std::map<std::string, std::vector<std::string>> hosts_by_path;
  for (const JobFolder& folder : folders) hosts_by_path[folder.path].push_back(folder.host.name);
  std::vector<std::string> places;
  places.reserve(hosts_by_path.size());
  for (const auto& [path, hosts] : hosts_by_path) {
    places.push_back(printable(formatted("{} on {}", path, list_some(hosts, shown_max)), 1000));
  }
  return list_some(places, shown_max);
}

std::vector<JobFolder> places_of(const JobStatus& status) {
  std::vector<JobFolder> places = status.folders;
  if (!status.checkpoint) return places;
  for (const JobFolder& holder : status.checkpoint->holders) {
    const auto is_same = [&](const JobFolder& each) { return each.host.name == holder.host.name; };
    if (std::ranges::none_of(places, is_same)) places.push_back({holder.host, ""});
  }
  return places;
}

std::string describe_lack_of_head(const Record& record) {
  const Submission& submission = record.submission.value();
  std::string text =
      formatted("the head on {} is lost, and a new one needs more than half of the {}: {}",
                printable(submission.head), count_of(submission.voters.size(), "voter"),
                printable(list_some(submission.voters)));
  if (!record.status.checkpoint) return text;
  return formatted("{}\nto go on without them{}, submit it again with: --resume {}", text,
                   has_ended(record.status.state) ? "" : ", run trun stop " + record.id, record.id);
}

}  // namespace trun
