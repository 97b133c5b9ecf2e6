#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/pool_tasks.hpp"
#include "cmd/print.hpp"
#include "cmd/values.hpp"
#include "orchestrator/record/json.hpp"
#include "transport/text.hpp"
#include "worker/pool/settings.hpp"

namespace trun {
namespace {

constexpr const char* usage = "trun pool [OPTIONS] [--] PROGRAM [ARG...]";

constexpr const char* description =
    R"(Runs many small tasks on workers that stay alive between them: one for each slot, GPU or core.
PROGRAM calls run_pool, and starts once as the driver and once as each worker:
  trun pool --hosts hosts.toml --gpus-per-rank 0.25 fedavg.py     (see trun init fedavg)
With --tasks, any PROGRAM runs once for each line, with the line in place of {}:
  trun pool --tasks seeds.txt --results done.jsonl -- python3 train.py --seed {}
Below, -n, --nproc-per-node and --gpus-per-rank count workers.)";

constexpr std::uint32_t retries_max = 1000;

std::string parse_file_name(const std::string& text) {
  if (text.empty()) throw UsageError("the file's name is empty");
  return text;
}

std::uint64_t parse_memory_limit(const std::string& text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes < std::uint64_t{1} << 20) {
    throw UsageError(formatted("{} is only {}; give a unit, as in 500M or 8G", quote(text),
                               format_bytes(bytes)));
  }
  return bytes;
}

struct PoolFlags {
  explicit PoolFlags(Flags& flags) {
    flags.flag("--dry-run", "Ask the hosts, print the workers, start nothing", dry_run);
    flags.flag("--json", "With --dry-run: print them as JSON", json);
    flags.flag("--offline", "With --dry-run: ask no host", offline);
    flags.section("Tasks");
    flags.option("--tasks", "FILE", "Run PROGRAM for each line; - is stdin",
                 [this](const auto& value) { tasks = parse_file_name(value); });
    flags.option("--results", "FILE", "Add results there, and skip what has succeeded",
                 [this](const auto& value) { results = parse_file_name(value); });
    flags.option(
        "--retries", "N", "More attempts for a task that dies or times out (2)",
        [this](const auto& value) { settings.retries = parse_count(value, 0, retries_max); });
    flags.option("--task-timeout", "T", "Limit on each attempt (none)",
                 [this](const auto& value) { settings.task_timeout = parse_duration(value); });
    flags.section("Replacing a worker between tasks");
    flags.option("--recycle-after", "N", "After this many tasks", [this](const auto& value) {
      settings.recycle_after = parse_count(value, 1, UINT32_MAX);
    });
    flags.option("--max-rss", "SIZE", "Once it holds more memory, such as 8G",
                 [this](const auto& value) { settings.rss_bytes_max = parse_memory_limit(value); });
    flags.option("--max-gpu-memory", "SIZE", "Once it holds more GPU memory",
                 [this](const auto& value) { settings.gpu_bytes_max = parse_memory_limit(value); });
  }

  bool dry_run = false;
  bool json = false;
  bool offline = false;
  pool::Settings settings;
  std::optional<std::string> tasks;
  std::optional<std::string> results;
};

void check_task_options(const JobSpec& spec, const ConsoleOptions& console) {
  if (spec.restarts.most > 0) {
    throw UsageError(
        "--max-restarts cannot read --tasks again; use --results, and rerun the command");
  }
  if (contains(spec.command.front(), "{}")) {
    throw UsageError("PROGRAM cannot come from the line; for a file of commands, use: sh -c {}");
  }
  if (console.prefix || console.shown_ranks || console.stdin_rank_chosen || console.fold) {
    throw UsageError(
        "with --tasks, the output is a JSON line for each task; leave out --prefix, --show-ranks, "
        "--fold and --stdin");
  }
}

/// The plan's first rank is the driver, which takes no slot, so it is left out.
int show_plan(JobSpec spec, const LaunchOptions& options, const PoolFlags& given) {
  spec.dry_run = true;
  const std::vector<Host>& hosts = spec.host_list.hosts;
  auto [status, plan] = given.offline
                            ? LaunchResult{0, make_plan(hosts, assumed_facts(hosts), spec.request)}
                            : launch(spec, options);
  if (status != 0) return status;
  plan.ranks.erase(plan.ranks.begin());
  std::vector<std::vector<std::string>> rows{{"WORKER", "HOST", "GPUS"}};
  for (Rank worker = 0; worker < plan.world_size(); ++worker) {
    if (plan.ranks[worker].node == 0) --plan.ranks[worker].local_rank;
    const std::string gpus = format_ranges(plan.gpus_of(worker));
    rows.push_back({std::to_string(worker), plan.node_of(worker).name, gpus.empty() ? "-" : gpus});
  }
  print(given.json ? plan_json(plan) : format_table(rows));
  return 0;
}

}  // namespace

int pool_command(Arguments arguments) {
  const pool::Role role = pool::own_role();
  if (role != pool::Role::alone && arguments.size() > 1 && arguments.front() == serve_argument) {
    return role == pool::Role::driver ? drive_tasks() : serve_tasks(arguments.subspan(1));
  }

  Flags flags(usage, description);
  PoolFlags given(flags);
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags);
  std::vector<std::string> command = flags.parse_before_program(arguments);
  if (!given.dry_run && (given.json || given.offline))
    throw UsageError("--json and --offline go with --dry-run");
  if (given.dry_run && command.empty()) command = {"trun"};
  if (command.empty() || command.front().empty()) {
    throw UsageError(
        formatted("no program to run\nusage: {}\ntry: seq 3 | trun pool --tasks - echo {{}}, or "
                  "trun pool --help",
                  usage));
  }
  if (given.results && !given.tasks) throw UsageError("--results goes with --tasks");

  JobSpec spec = job_flags.make_spec(std::move(command), JobFlags::AtHome::pool);
  LaunchOptions options = job_flags.launch_options(spec);
  if (given.dry_run) return show_plan(std::move(spec), options, given);
  if (given.tasks) check_task_options(spec, options.console);
  given.settings.quiet = options.quiet;
  for (const auto& [name, value] : given.settings.variables()) spec.variables[name] = value;
  if (given.results == "-") given.results.reset();
  std::optional<TaskJob> tasks;
  if (given.tasks) tasks.emplace(*given.tasks, given.results, options.quiet);
  if (tasks && tasks->is_empty()) return 0;
  if (const auto status = job_flags.detach(spec, options)) return *status;
  return tasks ? tasks->launch(std::move(spec), options) : launch(spec, options).exit_status;
}

}  // namespace trun
