// The variables that a user gives a job with `-x`, and notes on those that it will lack.
#pragma once

#include "orchestrator/job/spec.hpp"

namespace trun {

/// Takes K, K=V, K+=V, or a pattern such as HF_*. Throws UsageError.
void add_variable(JobSpec& spec, const std::string& text);

/// The spec must have its hosts and variables.
void add_notes_on_variables(JobSpec& spec, const Variables& launcher);

}  // namespace trun
