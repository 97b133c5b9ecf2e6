#include "cmd/plan_table.hpp"

#include <array>

#include "base/text.hpp"

namespace trun {

std::string plan_table(const Plan& plan) {
  std::vector<std::vector<std::string>> rows{{"RANK", "HOST", "LOCAL_RANK", "NODE_RANK", "GPUS"}};
  for (Rank rank{}; rank < plan.world_size(); ++rank) {
    std::vector<std::string> gpus;
    for (const std::uint32_t gpu : plan.gpus_of(rank)) gpus.push_back(std::to_string(gpu));
    const RankPlace& place = plan.ranks[rank];
    const bool has_roles = !plan.worlds.empty();
    const RankPlace& own = has_roles ? plan.worlds[place.role].ranks[place.index_in_role] : place;
    rows.push_back({has_roles ? plan.name_ranks(std::array{rank}) : std::to_string(rank),
                    plan.node_of(rank).name, std::to_string(own.local_rank),
                    std::to_string(own.node), gpus.empty() ? "-" : join(gpus, ",")});
  }
  return format_table(rows);
}

}  // namespace trun
