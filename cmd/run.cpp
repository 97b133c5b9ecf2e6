#include <algorithm>

#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/print.hpp"
#include "cmd/torchrun_flags.hpp"
#include "orchestrator/record/json.hpp"
#include "transport/folders.hpp"
#include "transport/process.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr const char* usage = "trun [run] [OPTIONS] [--] PROGRAM [ARG...]";

std::string command_list() {
  std::string text = "Commands, each with its own --help:\n";
  for (const Subcommand& each : subcommands)
    text += formatted("  trun {:<21} {}\n", formatted("{} {}", each.name, each.arguments),
                      each.summary);
  return text + "  trun --version";
}

std::vector<std::string> command_names() {
  std::vector<std::string> names(subcommands.size());
  std::ranges::transform(subcommands, names.begin(), &Subcommand::name);
  return names;
}

/// The command that `program` resembles, if this machine has no such program.
std::optional<std::string> command_meant_by(const std::string& program) {
  if (program == "trun" || contains(program, "/") || is_regular_file(program) ||
      find_in_path(program, environment_value("PATH")))
    return std::nullopt;
  return nearest(program, command_names());
}

std::string plan_table(const Plan& plan) {
  std::vector<std::vector<std::string>> rows{{"RANK", "HOST", "LOCAL_RANK", "NODE_RANK", "GPUS"}};
  for (Rank rank = 0; rank < plan.world_size(); ++rank) {
    std::vector<std::string> gpus;
    for (const std::uint32_t gpu : plan.gpus_of(rank)) gpus.push_back(std::to_string(gpu));
    rows.push_back({std::to_string(rank), plan.node_of(rank).name,
                    std::to_string(plan.ranks[rank].local_rank),
                    std::to_string(plan.ranks[rank].node), gpus.empty() ? "-" : join(gpus, ",")});
  }
  return format_table(rows);
}

LaunchResult plan_offline(const JobSpec& spec, bool quiet) {
  const std::vector<Host>& hosts = spec.host_list.hosts;
  LaunchResult result{.plan = make_plan(hosts, assumed_facts(hosts), spec.request)};
  for (const std::string& note : result.plan.notes) {
    if (!quiet) print_note(note);
  }
  return result;
}

}  // namespace

int run_command(Arguments arguments) {
  Flags flags(usage, "Runs PROGRAM once for each rank, here or on hosts reached over SSH.",
              command_list());
  flags.suggest(command_names());
  bool dry_run = false;
  bool json = false;
  bool offline = false;
  flags.flag("--dry-run", "Ask the hosts, print the plan, start nothing", dry_run);
  flags.flag("--json", "With --dry-run: print it as JSON", json);
  flags.flag("--offline", "With --dry-run: ask no host", offline);
  JobFlags job_flags(flags);
  const TorchrunFlags torchrun(flags, job_flags);
  std::vector<std::string> command = flags.parse_before_program(arguments);
  if (!dry_run && (json || offline)) {
    throw UsageError(formatted("{} goes with --dry-run", json ? "--json" : "--offline"));
  }
  if (dry_run && command.empty()) command = {"trun"};  // The plan does not depend on the program.
  if (command.empty() || command.front().empty()) {
    throw UsageError(
        formatted("no program to run\nusage: {}\ntry: trun -n 4 hostname, or trun --help", usage));
  }

  const std::string& program = command.front();
  const bool is_local = !job_flags.names_hosts() && !job_flags.in_allocation();
  if (const auto meant =
          is_local && flags.given().empty() ? command_meant_by(program) : std::nullopt) {
    throw Error(exit_status::not_found,
                formatted("{} is no command, and no program on PATH; did you mean trun {}?",
                          quote(program), *meant));
  }

  JobSpec spec = job_flags.make_spec(torchrun.command(command));
  spec.dry_run = dry_run;
  LaunchOptions options = job_flags.launch_options(spec);
  torchrun.apply(command, spec, options);
  if (is_local && !options.quiet && std::ranges::count(command, "--hosts") > 0 && program != "trun")
    print_note(
        "--hosts follows the program, so it is the program's, and the job runs on this machine");
  if (const auto status = job_flags.detach(spec, options)) return *status;
  const LaunchResult result = offline ? plan_offline(spec, options.quiet) : launch(spec, options);
  if (dry_run && result.exit_status == 0)
    print(json ? plan_json(result.plan) : plan_table(result.plan));
  if (result.exit_status == exit_status::not_found && command_meant_by(program) == program)
    print_note(formatted("a command goes before its options: trun {} ...", program));
  return result.exit_status;
}

}  // namespace trun
