#pragma once

#include "transport/agent_messages.hpp"

namespace trun {

/// Removes this user's uploaded binaries of other builds, unless they are new or a process runs
/// them.
[[nodiscard]] Swept sweep_binaries(Duration older_than);

}  // namespace trun
