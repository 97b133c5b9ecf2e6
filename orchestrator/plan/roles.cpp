#include "orchestrator/plan/roles.hpp"

#include <cctype>

#include "transport/protocol/command_tasks.hpp"

namespace trun {

std::vector<Role> pool_roles() {
  const Role driver{.name = "driver",
                    .on_exit = OnExit::end_job,
                    .is_single = true,
                    .is_gang = false,
                    .controls_respawns = true,
                    .variables = {{"TRUN_POOL", "driver"}},
                    .endpoint_variable = "TRUN_DRIVER"};
  const Role worker{.name = "worker",
                    .on_exit = OnExit::respawn,
                    .is_gang = false,
                    .variables = {{"TRUN_POOL", "worker"}},
                    .index_variable = "TRUN_WORKER",
                    .generation_variable = "TRUN_WORKER_GENERATION",
                    .count_variable = "TRUN_WORKERS"};
  return {driver, worker};
}

std::vector<Role> command_task_roles() {
  std::vector<Role> roles = pool_roles();
  for (Role& role : roles) {
    role.wrapper = {"trun", "pool", std::string(serve_argument)};
    // The driver's stdout carries the results.
    role.takes_terminal = !role.controls_respawns;
  }
  return roles;
}

std::string role_variable_stem(std::string name) {
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return "TRUN_" + name;
}

}  // namespace trun
