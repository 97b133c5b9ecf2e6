#include "orchestrator/output/prefix.hpp"

#include <array>

#include "transport/text.hpp"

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
      prefix += std::to_string(rank);
    } else if (field == "{host}") {
      prefix += plan.node_of(rank).name;
    } else if (field == "{local_rank}") {
      prefix += std::to_string(plan.ranks[rank].local_rank);
    } else if (field == "{node_rank}") {
      prefix += std::to_string(plan.ranks[rank].node);
    } else {
      throw UsageError(
          formatted("unknown field {}; use {{rank}}, {{host}}, {{local_rank}} or {{node_rank}}",
                    quote(field)));
    }
    pattern.remove_prefix(field.size());
  }
  return prefix;
}

}  // namespace

void check_prefix(std::string_view pattern) {
  if (pattern.size() > prefix_bytes_max) {
    throw UsageError(formatted("it is over the limit of {} bytes", prefix_bytes_max));
  }
  const Plan sample{.nodes = {Node{.name = "host"}}, .ranks = {RankPlace{}}, .notes = {}};
  static_cast<void>(prefix_of(pattern, sample, 0));
}

std::vector<std::optional<std::string>> prefixes_of(const Plan& plan,
                                                    const std::optional<std::string>& pattern,
                                                    const std::vector<bool>& shown, bool coloured) {
  constexpr std::array colours{36, 32, 33, 35, 34};  // Red is left to errors.
  std::vector<std::optional<std::string>> prefixes(plan.world_size());
  for (Rank rank = 0; rank < plan.world_size(); ++rank) {
    if (!shown[rank]) continue;
    std::string usual =
        plan.is_pool ? formatted("[worker {} {{host}}] ", rank - 1) : "[{rank} {host}] ";
    if (plan.world_size() == 1 || (plan.is_pool && rank == 0)) usual.clear();
    const std::string prefix = prefix_of(pattern.value_or(usual), plan, rank);
    prefixes[rank] = coloured && !prefix.empty()
                         ? formatted("\x1b[{}m{}\x1b[0m", colours[rank % colours.size()], prefix)
                         : prefix;
  }
  return prefixes;
}

}  // namespace trun
