#pragma once

#include "transport/agent_messages.hpp"

namespace trun {

// Data belongs on the hosts or a shared disk; a tree past these is almost always a mistake.
inline constexpr std::uint64_t tree_bytes_max = std::uint64_t{2} << 30;
inline constexpr std::size_t tree_entries_max = 100'000;

/// All that `--sync` copies, each folder before its content. It includes the command's own files
/// even if they are ignored. Throws UsageError for a home folder or a tree past the limits.
[[nodiscard]] std::vector<ProjectFile> scan_tree(const Project& project);

}  // namespace trun
