// The two processes that a submitted job adds: a voter on each host, and a launcher on the head.
#pragma once

namespace trun {

/// Each returns the process's exit status.
[[nodiscard]] int run_voter();
[[nodiscard]] int run_head();

}  // namespace trun
