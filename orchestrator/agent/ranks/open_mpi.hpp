// Recognises programs that are linked to Open MPI, and a host's own settings for it.
#pragma once

#include "base/process.hpp"

namespace trun {

/// Returns the program, or one that its arguments name, if it is linked to Open MPI. A script or a
/// module may use Open MPI all the same.
[[nodiscard]] std::optional<std::string> find_open_mpi_program(const Command& command);

/// Tells whether a variable or one of the usual files chooses interfaces for Open MPI's TCP, which
/// fails if it is told both which to use and which to avoid.
[[nodiscard]] bool has_open_mpi_interfaces(const Environment& environment);

}  // namespace trun
