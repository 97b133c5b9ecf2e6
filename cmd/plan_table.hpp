// What --dry-run prints.
#pragma once

#include "orchestrator/plan/plan.hpp"

namespace trun {

[[nodiscard]] std::string plan_table(const Plan& plan);

}  // namespace trun
