#include <algorithm>

#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/other_launchers.hpp"
#include "cmd/plan_table.hpp"
#include "cmd/torchrun_flags.hpp"
#include "orchestrator/job/hosts_left_out.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/plan/planner.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

constexpr const char* run_usage = "trun [run] [OPTIONS] [--] PROGRAM [ARG...]";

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
  if (const auto command = command_for_jobs_like(program)) return std::string(*command);
  return nearest(program, command_names());
}

/// The job runs on this machine as asked, but the user may have meant something else.
void note_likely_slips(const Flags& flags, const std::vector<std::string>& command) {
  const std::vector<GivenOption> given = flags.given();
  const auto meant = given.empty() ? command_for_jobs_like(command.front()) : std::nullopt;
  if (std::ranges::count(command, "--hosts") > 0) {
    print_note(
        "--hosts follows the program, so it is the program's, and the job runs on this machine");
  } else if (meant) {
    print_note(formatted("running the program {}; for trun's jobs, use: trun {}",
                         quote(command.front()), *meant));
  } else if (is_regular_file("hosts.toml") && environment_value("TRUN_JOB_ID").empty() &&
             std::ranges::count(given, "--standalone", &GivenOption::name) == 0) {
    print_note("running on this machine; to use the hosts.toml here, add --hosts hosts.toml");
  }
}

LaunchResult plan_offline(const JobSpec& spec, bool quiet) {
  const std::vector<Host>& hosts = spec.host_list.hosts;
  LaunchResult result{.plan = make_plan(hosts, assumed_facts(hosts), spec.request)};
  if (quiet) return result;
  for (const std::string& note : describe_unused_hosts(spec, result.plan, {})) print_note(note);
  for (const std::string& note : result.plan.notes) print_note(note);
  return result;
}

}  // namespace

int run_command(Arguments arguments) {
  Flags flags(run_usage, "Runs PROGRAM once for each rank, here or on hosts reached over SSH.",
              "trun --hosts hosts.toml --sync --max-restarts 3 train.py --lr 3e-4");
  flags.suggest(command_names());
  bool dry_run = false;
  bool json = false;
  bool offline = false;
  flags.flag("--dry-run", "Ask the hosts, print the plan, start nothing", dry_run);
  flags.flag("--json", "With --dry-run: print it as JSON", json);
  flags.flag("--offline", "With --dry-run: ask no host", offline);
  JobFlags job_flags(flags, JobFlags::Offer::all, ProjectFileOptions::Use::all);
  const TorchrunFlags torchrun(flags, job_flags);
  std::vector<std::string> command = flags.parse_before_program(arguments);
  if (!dry_run && (json || offline)) {
    throw UsageError(formatted("{} goes with --dry-run", json ? "--json" : "--offline"));
  }
  const bool has_roles = command.empty() && job_flags.has_roles();
  // The plan does not depend on the program.
  if (dry_run && command.empty() && !has_roles) command = {"trun"};
  if (!has_roles && (command.empty() || command.front().empty())) {
    throw UsageError(formatted(
        "no program to run\nusage: {}\ntry: trun -n 4 hostname, or trun --help", run_usage));
  }

  const std::string program = has_roles ? "trun" : command.front();
  const bool is_local = !job_flags.names_hosts() && !job_flags.in_allocation();
  if (const auto meant =
          is_local && flags.given().empty() ? command_meant_by(program) : std::nullopt) {
    throw Error(ErrorCode::not_found,
                formatted("{} is no command, and no program on PATH; did you mean trun {}?",
                          quote(program), *meant));
  }

  job_flags.dry_run() = dry_run;
  JobSpec spec = job_flags.make_spec(torchrun.command(command));
  LaunchOptions options = job_flags.launch_options(spec);
  torchrun.apply(command, spec, options);
  if (is_local && !options.quiet && program != "trun") note_likely_slips(flags, command);
  if (const auto status = job_flags.detach(spec, options)) return *status;
  const LaunchResult result = offline ? plan_offline(spec, options.quiet) : launch(spec, options);
  if (dry_run && result.exit_status == 0)
    print(json ? plan_json(result.plan) : plan_table(result.plan) + list_files(spec));
  if (result.exit_status == exit_status::not_found && command_meant_by(program) == program)
    print_note(formatted("a command goes before its options: trun {} ...", program));
  return result.exit_status;
}

}  // namespace trun
