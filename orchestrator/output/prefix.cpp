#include "orchestrator/output/prefix.hpp"

#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t prefix_bytes_max = 256;

}  // namespace

void check_prefix(std::string_view pattern) {
  if (pattern.size() > prefix_bytes_max) {
    throw UsageError(formatted("it is over the limit of {} bytes", prefix_bytes_max));
  }
  const Plan sample{.nodes = {Node{.name = "host"}}, .ranks = {RankPlace{}}, .notes = {}};
  static_cast<void>(prefix_of(pattern, sample, 0));
}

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

}  // namespace trun
