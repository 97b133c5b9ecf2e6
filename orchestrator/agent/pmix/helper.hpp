// The process that serves Open MPI's ranks on a host, through the PMIx library.
#pragma once

namespace trun::pmix {

/// Serves the agent at stdin until that hangs up. It is a process of its own because PMIx starts
/// threads, blocks and sets variables.
[[nodiscard]] int run_helper();

}  // namespace trun::pmix
