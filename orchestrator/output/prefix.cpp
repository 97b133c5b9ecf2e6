#include "orchestrator/output/prefix.hpp"

#include <array>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t prefix_bytes_max = 256;

std::string prefix_of(std::string_view pattern, const Plan& plan, Rank rank) {
  std::string prefix;
  while (!pattern.empty()) {
    const bool doubled = pattern.starts_with("{{") || pattern.starts_with("}}");
    if (doubled || !pattern.starts_with('{')) {
      prefix += pattern.front();
      pattern.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const std::string_view field =
        pattern.substr(0, std::min(pattern.find('}'), pattern.size()) + 1);
    if (field == "{rank}") {
      prefix += std::to_string(plan.role_of(rank).is_gang ? plan.ranks[rank].index_in_role : rank);
    } else if (field == "{role}") {
      prefix += plan.role_of(rank).name;
    } else if (field == "{host}") {
      prefix += plan.node_of(rank).name;
    } else if (field == "{local_rank}") {
      prefix += std::to_string(plan.ranks[rank].local_rank);
    } else if (field == "{node_rank}") {
      prefix += std::to_string(plan.ranks[rank].node);
    } else {
      throw UsageError(formatted(
          "unknown field {}; use {{rank}}, {{host}}, {{role}}, {{local_rank}} or {{node_rank}}",
          quote(field)));
    }
    pattern.remove_prefix(field.size());
  }
  return prefix;
}

std::string usual_pattern(const Plan& plan, Rank rank) {
  const Role& role = plan.role_of(rank);
  if (plan.world_size() == 1 || role.is_single) return "";
  if (!role.has_own_name()) return "[{rank} {host}] ";
  return formatted("[{} {} {{host}}] ", role.name, plan.ranks[rank].index_in_role);
}

}  // namespace

void check_prefix(std::string_view pattern) {
  if (pattern.size() > prefix_bytes_max) {
    throw UsageError(formatted("it is over the limit of {} bytes", prefix_bytes_max));
  }
  const Plan sample{.nodes = {Node{.name = "host"}}, .ranks = {RankPlace{}}, .notes = {}};
  static_cast<void>(prefix_of(pattern, sample, Rank{0}));
}

std::vector<std::optional<std::string>> prefixes_of(const Plan& plan,
                                                    const std::optional<std::string>& pattern,
                                                    const std::vector<bool>& shown, bool coloured) {
  constexpr std::array colours{36, 32, 33, 35, 34};  // Red is left to errors.
  std::vector<std::optional<std::string>> prefixes(plan.world_size());
  for (Rank rank{}; rank < plan.world_size(); ++rank) {
    if (!shown[rank]) continue;
    const std::string prefix = prefix_of(pattern.value_or(usual_pattern(plan, rank)), plan, rank);
    prefixes[rank] = coloured && !prefix.empty()
                         ? formatted("\x1b[{}m{}\x1b[0m", colours[rank % colours.size()], prefix)
                         : prefix;
  }
  return prefixes;
}

}  // namespace trun
