// Changes the paths of the launch machine into those of a host.
#pragma once

#include <optional>
#include <string>

#include "transport/protocol/agent/common.hpp"

namespace trun {

/// Each old folder has its new path. Where several fit a path, the longest counts.
using Moves = Variables;

/// A larger file is never rewritten.
inline constexpr std::uint64_t relocated_bytes_max = std::uint64_t{64} << 20;

/// Returns nothing unless the path is within an old folder.
[[nodiscard]] std::optional<std::string> moved_path(const std::string& path, const Moves& moves);

/// Tells whether the content holds this folder's whole name, and not just the start of another's.
[[nodiscard]] bool names_folder(std::string_view content, std::string_view folder);

/// Text may grow. A binary keeps its length, so it changes only in strings that have the padding
/// which conda leaves after its prefix.
[[nodiscard]] std::string relocate(std::string content, const Moves& moves);

}  // namespace trun
