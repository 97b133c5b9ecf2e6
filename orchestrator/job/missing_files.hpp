// Advises on a rank that failed for lack of something that the launch machine has.
#pragma once

#include "orchestrator/job/spec.hpp"

namespace trun {

/// Returns a line to add to the verdict, with its leading newline, or nothing.
[[nodiscard]] std::string advice_on_missing_files(const JobSpec& spec, HostIndex host,
                                                  std::string_view stderr_tail);

}  // namespace trun
