// Reads hosts.toml.
#pragma once

#include <string_view>

#include "orchestrator/hosts/host.hpp"

namespace trun {

inline constexpr int hosts_toml_version = 1;

/// Throws UsageError with `path` and the line. An identity is relative to the file, or to `home`
/// after `~/`.
[[nodiscard]] HostList parse_hosts_toml(std::string_view text, const std::string& path,
                                        const std::string& home);

}  // namespace trun
