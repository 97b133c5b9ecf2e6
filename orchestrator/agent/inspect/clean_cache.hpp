// A host's part of `trun clean`.
#pragma once

#include "transport/protocol/agent/inspect.hpp"

namespace trun {

/// Removes this user's uploaded binaries of other builds, unless they are new or a process runs
/// them.
[[nodiscard]] CacheCleaned clean_cache(Duration older_than);

}  // namespace trun
