// The roles of each kind of job. This is the only place that knows what makes a pool a pool.
#pragma once

#include "transport/protocol/agent/role.hpp"

namespace trun {

/// Returns the one role of an ordinary job.
[[nodiscard]] inline std::vector<Role> gang_roles() { return {Role{}}; }

/// Returns a driver and its workers, which all run the job's program.
[[nodiscard]] std::vector<Role> pool_roles();

/// Returns the roles of `trun pool --tasks`. trun itself is the driver and the workers, and the
/// workers run the job's program for each task.
[[nodiscard]] std::vector<Role> command_task_roles();

/// Returns "TRUN_MY_SERVER" for the role "my-server".
[[nodiscard]] std::string role_variable_stem(std::string name);

}  // namespace trun
