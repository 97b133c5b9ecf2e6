#pragma once

namespace trun {

/// Serves one launcher over stdin and stdout until the job is over on this host.
/// Returns the exit status.
int run_agent();

}  // namespace trun
