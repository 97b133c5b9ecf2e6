// Each takes the arguments after its name, and returns the exit status or throws Error.
#pragma once

#include "cmd/flags.hpp"

namespace trun {

int run_command(Arguments arguments);
int status_command(Arguments arguments);
int stacks_command(Arguments arguments);
int logs_command(Arguments arguments);
int stop_command(Arguments arguments);
int clean_command(Arguments arguments);
int check_command(Arguments arguments);
int bench_command(Arguments arguments);
int pool_command(Arguments arguments);
int init_command(Arguments arguments);
int barrier_command(Arguments arguments);
int broadcast_command(Arguments arguments);

}  // namespace trun
