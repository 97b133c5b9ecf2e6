#pragma once

#include "orchestrator/plan/plan.hpp"

namespace trun {

inline constexpr std::string_view default_prefix = "[{rank} {host}] ";

/// Throws UsageError unless each field is {rank}, {host}, {local_rank} or {node_rank}.
/// A doubled brace stands for one.
void check_prefix(std::string_view pattern);

[[nodiscard]] std::string prefix_of(std::string_view pattern, const Plan& plan, Rank rank);

}  // namespace trun
