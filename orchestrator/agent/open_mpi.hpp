#pragma once

#include "transport/process.hpp"

namespace trun {

/// Throws Error if the program, or one that its arguments name, is linked to Open MPI, whose
/// processes find each other only through its own launcher.
void refuse_open_mpi(const Command& command);

}  // namespace trun
