// Finds a job's program on a host, and builds its environment.
#pragma once

#include "base/process.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Returns the agent's own environment with the launcher's and the user's laid over it, less
/// whatever describes an enclosing job.
[[nodiscard]] Environment base_environment(const Survey& survey);

/// Finds the file to execute for `arguments` when run in `folder`, and puts Python before a `.py`
/// program. Throws Error with status 126 or 127.
[[nodiscard]] Command resolve_command(std::vector<std::string> arguments, const std::string& folder,
                                      const Environment& environment);

/// Says why exec failed, with the exit status for it.
[[nodiscard]] Error exec_problem(const std::string& program, int error);

/// Finds a helper program on the ranks' PATH or the agent's own, to be run in the ranks'
/// environment.
[[nodiscard]] std::optional<Command> find_tool(const std::string& name,
                                               const Environment& environment);

}  // namespace trun
