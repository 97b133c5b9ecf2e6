// The switch that makes the state machines check themselves in a real job.
#pragma once

#include <cstdlib>

namespace trun {

/// The tests set TRUN_CHECK_INVARIANTS. A check may take time in proportion to the job's size, so
/// it is otherwise left out.
[[nodiscard]] inline bool checks_invariants() {
  static const bool is_set = std::getenv("TRUN_CHECK_INVARIANTS") != nullptr;
  return is_set;
}

}  // namespace trun
