// Plans a job whose roles are worlds of their own, by placing one after another.
#pragma once

#include "orchestrator/plan/vacancy.hpp"

namespace trun {

/// Plans as if no other job were there. Roles share a GPU only if they must, and have not asked for
/// GPUs. Throws UsageError.
[[nodiscard]] Plan plan_worlds(std::span<const Host> hosts, const HostFacts& facts,
                               const PlanRequest& request);

/// Does for such a job what fit_plan does.
[[nodiscard]] std::optional<Plan> fit_worlds(std::span<const Host> hosts, const HostFacts& facts,
                                             const PlanRequest& request, const Plan& ideal,
                                             const Vacancies& vacancies);

}  // namespace trun
