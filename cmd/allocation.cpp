#include "cmd/allocation.hpp"

#include "base/captured_run.hpp"
#include "base/process.hpp"
#include "orchestrator/hosts/slurm.hpp"

namespace trun {

Variables find_gres_for_steps() {
  constexpr Duration scontrol_timeout = 60s;
  if (!needs_gres_for_steps(current_environment())) return {};
  Variables gres;
  if (const auto scontrol = find_in_path("scontrol", environment_value("PATH"))) {
    const Command command{
        *scontrol, {"scontrol", "--details", "show", "job", environment_value("SLURM_JOB_ID")}};
    gres = gres_by_node(run_captured(command, scontrol_timeout).out);
  }
  if (!gres.empty()) return gres;
  throw Error(ErrorCode::system, "scontrol does not say how many GPUs the job has on each node",
              "put scontrol on the PATH, or ask Slurm for GPUs with --gpus-per-node");
}

bool is_alone_without_srun() {
  return environment_value("SLURM_JOB_NUM_NODES") == "1" &&
         !find_in_path("srun", environment_value("PATH"));
}

}  // namespace trun
