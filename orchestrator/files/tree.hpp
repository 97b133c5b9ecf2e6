// Scans the project's folder for --sync.
#pragma once

#include <set>

#include "transport/protocol/agent/files.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

// Data goes with --copy; a tree past these is almost always a mistake.
inline constexpr std::uint64_t tree_bytes_max = std::uint64_t{2} << 30;
inline constexpr std::size_t tree_entries_max = 100'000;

/// Lists all that `--sync` copies, less the paths in `left_out`. Throws UsageError for a home
/// folder or a tree past the limits.
[[nodiscard]] Manifest scan_tree(const Project& project, const std::set<std::string>& left_out);

}  // namespace trun
