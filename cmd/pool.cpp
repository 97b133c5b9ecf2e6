#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/pool_flags.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/plan/planner.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/rank_table.hpp"
#include "orchestrator/task_files/task_job.hpp"
#include "transport/protocol/command_tasks.hpp"
#include "worker/pool/command_tasks/task_driver.hpp"
#include "worker/pool/command_tasks/task_runner.hpp"
#include "worker/pool/settings.hpp"

namespace trun {
namespace {

constexpr const char* pool_usage = "trun pool [OPTIONS] [--] PROGRAM [ARG...]";

constexpr const char* pool_description =
    R"(Runs many small tasks on warm workers: one for each slot, GPU or core.
PROGRAM calls run_pool, and starts once as the driver and once as each worker;
trun init fedavg writes one. With --tasks, any PROGRAM runs once for each line,
with the line in place of {}.
Below, -n, --nproc-per-node and --gpus-per-rank count workers.)";

/// Shows the workers. The driver takes no slot, so it is left out.
int show_plan(JobSpec spec, const LaunchOptions& options, bool offline, bool json) {
  spec.dry_run = true;
  const std::vector<Host>& hosts = spec.host_list.hosts;
  const auto [status, plan] =
      offline ? LaunchResult{0, make_plan(hosts, assumed_facts(hosts), spec.request)}
              : launch(spec, options);
  if (status != 0) return status;
  std::vector<std::vector<std::string>> rows{{heading_for(plan.main_role()), "HOST", "GPUS"}};
  for (const Rank rank : plan.ranks_of(plan.main_role())) {
    const std::string gpus = format_ranges(plan.gpus_of(rank));
    rows.push_back({std::to_string(plan.ranks[rank].index_in_role), plan.node_of(rank).name,
                    gpus.empty() ? "-" : gpus});
  }
  print(json ? plan_json(plan) : format_table(rows));
  return 0;
}

}  // namespace

int pool_command(Arguments arguments) {
  const pool::Role role = pool::own_role();
  if (role != pool::Role::alone && arguments.size() > 1 && arguments.front() == serve_argument) {
    return role == pool::Role::driver ? drive_tasks() : serve_tasks(arguments.subspan(1));
  }

  Flags flags(pool_usage, pool_description,
              "trun pool --tasks seeds.txt --results out.jsonl -- ./simulate --seed {}");
  bool dry_run = false;
  bool json = false;
  bool offline = false;
  flags.flag("--dry-run", "Ask the hosts, print the workers, start nothing", dry_run);
  flags.flag("--json", "With --dry-run: print them as JSON", json);
  flags.flag("--offline", "With --dry-run: ask no host", offline);
  PoolFlags given(flags);
  JobFlags job_flags(flags, JobFlags::Offer::all, ProjectFileOptions::Use::all);
  std::vector<std::string> command = flags.parse_before_program(arguments);
  if (!dry_run && (json || offline)) throw UsageError("--json and --offline go with --dry-run");
  if (dry_run && command.empty()) command = {"trun"};
  if (command.empty() || command.front().empty()) {
    throw UsageError(
        formatted("no program to run\nusage: {}\ntry: seq 3 | trun pool --tasks - echo {{}}, or "
                  "trun pool --help",
                  pool_usage));
  }
  if (given.results && !given.tasks) throw UsageError("--results goes with --tasks");

  job_flags.dry_run() = dry_run;
  JobSpec spec = job_flags.make_spec(std::move(command), JobFlags::AtHome::pool);
  LaunchOptions options = job_flags.launch_options(spec);
  if (dry_run) return show_plan(std::move(spec), options, offline, json);
  given.apply(spec, options);
  std::optional<TaskJob> tasks;
  if (given.tasks) tasks.emplace(*given.tasks, given.results, options.quiet);
  if (tasks && tasks->is_empty()) return 0;
  if (const auto status = job_flags.detach(spec, options)) return *status;
  return tasks ? tasks->launch(spec, options) : launch(spec, options).exit_status;
}

}  // namespace trun
