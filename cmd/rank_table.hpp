#pragma once

#include "orchestrator/job/status.hpp"

namespace trun {

/// A job's ranks for people, within `columns`. Of many, only the odd ones and a few more are shown.
[[nodiscard]] std::string rank_table(const JobStatus& status, std::size_t columns);

}  // namespace trun
