#pragma once

#include "transport/agent_messages.hpp"

namespace trun {

/// Where a host's ranks start, and with what command.
struct StartingPoint {
  std::string folder;
  std::vector<std::string> command;
  bool needs_copy = false;  ///< Then `folder` is the work folder, which may not exist yet.
  std::string note{};
};

/// Throws Error for a missing `workdir` or a copy that differs.
[[nodiscard]] StartingPoint choose_starting_point(const Survey& survey);

/// Throws ProtocolError for a path that could lead out of its folder.
void check_stays_inside(const std::string& path);

}  // namespace trun
