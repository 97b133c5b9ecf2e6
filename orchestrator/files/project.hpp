// Finds the files of the launch machine's folder that a command needs.
#pragma once

#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Each host reads its copy whole at every launch, to compare it.
inline constexpr std::uint64_t project_file_bytes_max = std::uint64_t{2} << 30;

/// Returns the places in `command` that name a program or an interpreter's script.
[[nodiscard]] std::vector<std::size_t> program_arguments(const std::vector<std::string>& command);

/// Lists those of them that are files under the current folder, which is `folder`. Throws Error.
[[nodiscard]] Project describe_project(const std::string& folder,
                                       const std::vector<std::string>& command);

/// Lists the code beside the command's files, nearest first, for hosts to compare with their own.
[[nodiscard]] std::vector<ProjectFile> list_nearby_code(const Project& project);

}  // namespace trun
