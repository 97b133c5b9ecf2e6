// Turns the value of --hosts into a host list.
#pragma once

#include "orchestrator/hosts/host.hpp"

namespace trun {

/// Reads what `--hosts` names: a file, or else a list. Text that looks like a file's name is never
/// taken for a host. Throws UsageError.
[[nodiscard]] HostList load_hosts(const std::string& file_or_list, const std::string& home);

/// Returns the list of a job without `--hosts`.
[[nodiscard]] inline HostList this_machine() {
  return {.hosts = {{.name = "localhost", .is_local = true}}};
}

}  // namespace trun
