// Decides in which folder a host's ranks run, and whether files must be copied there.
#pragma once

#include "base/process.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Where a host's ranks start, and with what command.
struct StartingPoint {
  std::string folder;
  std::vector<std::string> command;
  bool needs_copy = false;  ///< Then `folder` is the work folder, which may not exist yet.
  std::string note{};
};

/// Throws Error for a missing `workdir` or a copy that differs.
[[nodiscard]] StartingPoint choose_starting_point(const Survey& survey,
                                                  const Environment& environment,
                                                  const TellActivity& tell);

}  // namespace trun
