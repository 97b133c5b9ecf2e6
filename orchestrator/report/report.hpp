// One HTML page about a job. It has no script, and loads nothing.
#pragma once

#include "orchestrator/record/record.hpp"

namespace trun {

/// The page repeats the `notes`, and adds its own for files that it cannot read.
[[nodiscard]] std::string report_page(const Record& record, std::vector<std::string> notes);

/// A page draws so many of the latest attempts.
inline constexpr std::uint32_t reported_attempts_max = 50;

}  // namespace trun
