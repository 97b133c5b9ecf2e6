// The text before each line of a rank.
#pragma once

#include "orchestrator/plan/plan.hpp"

namespace trun {

/// Throws UsageError unless each field is {rank}, {host}, {role}, {local_rank} or {node_rank}.
/// A doubled brace stands for one.
void check_prefix(std::string_view pattern);

/// Each rank's; none for one that is not shown. Without a pattern, a lone rank or a driver has "".
[[nodiscard]] std::vector<std::optional<std::string>> prefixes_of(
    const Plan& plan, const std::optional<std::string>& pattern, const std::vector<bool>& shown,
    bool coloured);

}  // namespace trun
