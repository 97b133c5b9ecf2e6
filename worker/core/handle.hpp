// Lets other parts of the C ABI, such as the loader, use a Worker's handle.
#pragma once

#include "worker/core/core.hpp"

namespace trun::worker {

/// The result differs in a forked child from what it was in the parent.
[[nodiscard]] unsigned forks_so_far();

/// Runs `action` as the Worker's one call. Throws Error if it is closed, busy or another process's.
void borrow_core(trun_worker* worker, const std::function<void(Core&)>& action);

}  // namespace trun::worker
