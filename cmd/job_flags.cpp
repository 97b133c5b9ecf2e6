#include "cmd/job_flags.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "cmd/detach.hpp"
#include "cmd/values.hpp"
#include "orchestrator/hosts/host_pattern.hpp"
#include "orchestrator/hosts/load.hpp"
#include "orchestrator/hosts/slurm.hpp"
#include "orchestrator/output/prefix.hpp"
#include "orchestrator/output/terminal.hpp"
#include "orchestrator/plan/environment.hpp"
#include "orchestrator/staging/project.hpp"
#include "orchestrator/staging/tree.hpp"
#include "transport/secret.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t job_id_bytes = 5;
constexpr std::size_t token_bytes = 16;
constexpr std::size_t job_name_bytes_max = 100;
constexpr double gpus_per_rank_max = 1024;
constexpr std::uint32_t restarts_max = 1'000'000;

double parse_gpu_share(const std::string& text) {
  const auto share = parse_decimal(text);
  if (!share || *share > gpus_per_rank_max || (*share > 1 && *share != std::floor(*share))) {
    throw UsageError(
        formatted("{} is not 0, a fraction such as 0.5, or a whole number", quote(text)));
  }
  return *share;
}

Duration parse_positive_duration(const std::string& text) {
  const Duration duration = parse_duration(text);
  if (duration == 0ms) throw UsageError("the time must be more than 0");
  return duration;
}

std::string current_folder() {
  std::array<char, PATH_MAX> path{};
  if (::getcwd(path.data(), path.size()) == nullptr) {
    throw UsageError("the current folder no longer exists; cd to another");
  }
  return path.data();
}

}  // namespace

JobFlags::JobFlags(Flags& flags, Offer offer) {
  flags.section("Hosts");
  flags.option("-H,--hosts", "FILE|LIST", "A host file, or a list: gpu[01-04]:8,ada@big",
               [this](const auto& value) { hosts_ = value; });
  add_connections(flags);
  if (offer == Offer::connections) return;
  add_placement(flags);
  if (offer == Offer::placement) return;
  add_setting(flags);
  add_limits(flags);
  add_restarts(flags);
  add_output(flags);
}

void JobFlags::add_placement(Flags& flags) {
  Request& request = spec_.request;
  flags.section("Placement and environment");
  flags.option("-n", "N", "Ranks in all (one per slot; 1 without --hosts)",
               [&](const auto& value) { request.ranks = parse_count(value, 1, ranks_max); });
  flags.option("--nproc,--nproc-per-node", "N", "Ranks on each host; or gpu, cpu, auto",
               [&](const auto& value) {
                 if (value.find_first_of("0123456789") == std::string::npos) {
                   request.rank_per =
                       static_cast<RankPer>(parse_choice(value, {"gpu", "cpu", "auto"}));
                 } else {
                   request.ranks_per_host = parse_count(value, 1, ranks_per_host_max);
                 }
               });
  flags.choice("--placement", "P", "pack (default), spread, strict-pack, strict-spread",
               {"pack", "spread", "strict-pack", "strict-spread"}, [&](std::size_t chosen) {
                 placement_given_ = true;
                 request.placement = static_cast<Placement>(chosen);
               });
  flags.repeatable("--select", "K=V", "Use only hosts with this label",
                   [&](const auto& value) { request.select.push_back(LabelRule::parse(value)); });
  flags.repeatable("--prefer", "K=V", "Fill hosts with this label first",
                   [&](const auto& value) { request.prefer.push_back(LabelRule::parse(value)); });
  flags.repeatable("--exclude", "LIST", "Leave out these hosts",
                   [&](const auto& value) { request.exclude.push_back(value); });
  flags.option("--gpus-per-rank", "X", "0, a fraction or a whole number",
               [&](const auto& value) { request.gpus_per_rank = parse_gpu_share(value); });
  flags.repeatable("-x,--env", "K[=V]", "Set a variable, or forward it from here",
                   [this](const auto& value) { add_variable(value); });
  flags.option("--network", "CIDR|NAME", "The network for ranks (chosen by probing)",
               [this](const auto& value) { spec_.network = NetworkRule::parse(value); });
}

void JobFlags::add_setting(Flags& flags) {
  flags.section("The job");
  flags.flag("--sync", "Copy this folder to each host, and run there", sync_);
  flags.option("--workdir", "DIR", "Run there; copy and compare nothing",
               [this](const auto& value) {
                 if (value.empty()) throw UsageError("the folder's name is empty");
                 const bool relative = !value.starts_with('/') && !value.starts_with('~');
                 spec_.workdir = relative ? current_folder() + "/" + value : value;
               });
  flags.flag("--detach", "Print the job's id once it runs, and return", detach_);
  flags.choice("--bind", "WHAT", "numa, core or none (numa with a GPU, else none)",
               {"numa", "core", "none"},
               [this](std::size_t chosen) { spec_.binding = static_cast<Binding>(1 + chosen); });
  flags.choice("--store", "WHO", "Serves PyTorch's store: trun (default) or rank0",
               {"trun", "rank0"}, [this](std::size_t chosen) { spec_.serves_store = chosen == 0; });
  flags.option("--name", "NAME", "A name for the job, for trun status", [this](const auto& value) {
    if (value.empty() || value == "last" || value.size() > job_name_bytes_max ||
        printable(value) != value) {
      throw UsageError(
          formatted("use 1 to {} bytes of plain text, other than 'last'", job_name_bytes_max));
    }
    spec_.name = value;
  });
}

void JobFlags::add_connections(Flags& flags) {
  DialOptions& dial = options_.dial;
  flags.choice("--via", "WAY", "auto (default), libssh, ssh or srun",
               {"auto", "libssh", "ssh", "srun"},
               [&](std::size_t chosen) { dial.via = static_cast<Via>(chosen); });
  flags.option("--via-exec", "CMD", "A command instead: 'kubectl exec -i {host} --'",
               [&](const auto& value) {
                 dial.exec_words = parse_words(value);
                 if (!contains(value, "{host}"))
                   throw UsageError("the command needs {host}, as in 'kubectl exec -i {host} --'");
               });
  flags.flag("--accept-new-host-keys", "Trust unknown keys; never changed or revoked ones",
             dial.accept_new_host_keys);
  flags.option("--connect-timeout", "T", "Limit to reach a host (15s)",
               [&](const auto& value) { dial.connect_timeout = parse_positive_duration(value); });
  flags.option(
      "--host-timeout", "T", "Silence after which a host is lost (30s)",
      [this](const auto& value) { spec_.timing.host_timeout = parse_positive_duration(value); });
}

void JobFlags::add_limits(Flags& flags) {
  Timing& timing = spec_.timing;
  flags.section("Time limits (30, 500ms, 10m, 2h, 7d)");
  flags.option("--timeout", "T", "Limit on the whole job (none)",
               [&](const auto& value) { timing.timeout = parse_duration(value); });
  flags.option("--stall-timeout", "T", "Limit on no output and no trun collective (none)",
               [&](const auto& value) { timing.stall_timeout = parse_duration(value); });
  flags.option("--grace", "T", "SIGTERM to SIGKILL (Ctrl-C: 30s, a failure: 5s)",
               [&](const auto& value) {
                 timing.interrupt_grace = timing.failure_grace = parse_duration(value);
               });
  flags.option("--barrier-warn", "T", "Name the absent ranks this often (60s)",
               [&](const auto& value) { timing.barrier_warn = parse_duration(value); });
  flags.option("--barrier-timeout", "T", "Limit on a barrier (30m; 0 is none)",
               [&](const auto& value) { timing.barrier_timeout = parse_duration(value); });
}

void JobFlags::add_restarts(Flags& flags) {
  Restarts& restarts = spec_.restarts;
  flags.section("Restarts");
  flags.option("--max-restarts", "N", "Start all ranks again after a failure (0)",
               [&](const auto& value) { restarts.most = parse_count(value, 0, restarts_max); });
  flags.option("--no-restart-on", "LIST", "Exit codes that are final: 2,40-49",
               [&](const auto& value) {
                 restarts.final_codes = parse_number_list(value, "exit codes", 256);
               });
  flags.option("--min-hosts", "N", "Go on without lost hosts, down to this many",
               [&](const auto& value) { restarts.min_hosts = parse_count(value, 1, hosts_max); });
}

void JobFlags::add_output(Flags& flags) {
  ConsoleOptions& console = options_.console;
  flags.section("Input and output");
  flags.option("--prefix", "TEXT", "Before each line ('[{rank} {host}] ')", [&](const auto& value) {
    check_prefix(value);
    console.prefix = value;
  });
  flags.option("--show-ranks", "LIST", "Show only these ranks: 0,4-7 (all are saved)",
               [&](const auto& value) {
                 std::vector<bool> shown = parse_number_list(value, "ranks", ranks_max);
                 spec_.ranks_named["--show-ranks"] = static_cast<Rank>(shown.size() - 1);
                 console.shown_ranks = std::move(shown);
               });
  flags.option("--stdin", "RANK", "The rank that reads trun's stdin (0), or none",
               [&](const auto& value) {
                 console.stdin_rank_chosen = true;
                 console.stdin_rank = spec_.stdin_rank = std::nullopt;
                 if (value == "none") return;
                 console.stdin_rank = spec_.stdin_rank = spec_.ranks_named["--stdin"] =
                     parse_count(value, 0, ranks_max - 1);
               });
  flags.choice("--pty", "WHEN", "A terminal as ranks' stdout: auto, always, never",
               {"auto", "always", "never"},
               [this](std::size_t chosen) { pty_ = static_cast<Pty>(chosen); });
  flags.flag("--fold", "Merge equal lines from several ranks as [0-63]", console.fold);
  flags.flag("-q,--quiet", "Only errors from trun itself", options_.quiet);
}

void JobFlags::add_variable(const std::string& text) {
  const std::string name = text.substr(0, text.find('='));
  check_variable_name(name);
  const char* value = name == text ? std::getenv(name.c_str()) : &text[name.size() + 1];
  if (value == nullptr) {
    throw UsageError(
        formatted("{0} is not set here; export it, or write -x {0}=VALUE", printable(name)));
  }
  spec_.variables[name] = value;
}

std::optional<TerminalSize> JobFlags::rank_terminal() const {
  if (pty_ == Pty::never || (pty_ == Pty::automatic && !detach_ && ::isatty(STDOUT_FILENO) != 1))
    return std::nullopt;
  return terminal_size();
}

JobSpec JobFlags::make_spec(std::vector<std::string> command, AtHome at_home) const {
  JobSpec spec = spec_;
  spec.id = random_hex(job_id_bytes);
  spec.token = random_hex(token_bytes);
  spec.command = std::move(command);
  spec.terminal = rank_terminal();
  spec.request.pool = at_home == AtHome::pool;
  if (spec.request.pool && !placement_given_) spec.request.placement = Placement::spread;
  spec.host_list = hosts_            ? load_hosts(*hosts_, home_folder())
                   : in_allocation() ? slurm_hosts(current_environment())
                                     : this_machine();
  spec.host_list.hosts = eligible_hosts(std::move(spec.host_list.hosts), spec.request);
  if (const std::size_t listed = spec.host_list.hosts.size(); spec.restarts.min_hosts > listed) {
    throw UsageError(formatted("--min-hosts is {}, but the job has only {} to choose from",
                               *spec.restarts.min_hosts, count_of(listed, "host")));
  }
  if (!hosts_ && !in_allocation() && !spec.request.ranks && !spec.request.ranks_per_host &&
      !spec.request.rank_per) {
    if (at_home == AtHome::one_rank) spec.request.ranks = 1;
    if (at_home == AtHome::all_gpus) spec.request.ranks_without_gpus = 2;
  }

  const Variables environment = current_environment();
  spec.forwarded = forwarded_variables(environment);
  spec.search_paths = forwarded_search_paths(environment);
  describe_files(spec);
  return spec;
}

bool JobFlags::in_allocation() const {
  // A rank's own use of trun stays on its host.
  return !standalone_ && !environment_value("SLURM_JOB_NODELIST").empty() &&
         environment_value("TRUN_JOB_ID").empty();
}

LaunchOptions JobFlags::launch_options(const JobSpec& spec) const {
  LaunchOptions options = options_;
  Via& via = options.dial.via;
  if (!options.dial.exec_words.empty()) {
    if (via != Via::automatic)
      throw UsageError("--via and --via-exec name two ways to the hosts; choose one");
    via = Via::exec;
  } else if (via == Via::automatic && in_allocation() &&
             (!hosts_ || are_allocated(spec.host_list.hosts, current_environment()))) {
    via = Via::srun;
  } else if (via == Via::srun && environment_value("SLURM_JOB_ID").empty()) {
    throw UsageError("--via srun works inside a Slurm allocation, as in: salloc -N2 trun PROGRAM");
  }
  return options;
}

void JobFlags::describe_files(JobSpec& spec) const {
  if (sync_ && !spec.workdir.empty())
    throw UsageError("--workdir copies nothing, so it cannot go with --sync; choose one");
  const bool compares_files = spec.workdir.empty() && !spec.command.empty() &&
                              std::ranges::any_of(spec.host_list.hosts, [](const Host& host) {
                                return !host.is_local && host.workdir.empty();
                              });
  spec.project = compares_files ? describe_project(current_folder(), spec.command)
                                : Project{.folder = current_folder()};
  spec.project.sync = sync_;
  spec.staged = sync_ && compares_files ? scan_tree(spec.project) : spec.project.files;
}

std::optional<int> JobFlags::detach(const JobSpec& spec, LaunchOptions& options) const {
  return detach_ && !spec.dry_run ? detach_job(spec, options) : std::nullopt;
}

}  // namespace trun
