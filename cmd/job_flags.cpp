#include "cmd/job_flags.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "cmd/allocation.hpp"
#include "cmd/other_launchers.hpp"
#include "cmd/values.hpp"
#include "cmd/variable_flags.hpp"
#include "orchestrator/hosts/host_pattern.hpp"
#include "orchestrator/hosts/load.hpp"
#include "orchestrator/hosts/slurm.hpp"
#include "orchestrator/launcher/detach.hpp"
#include "orchestrator/output/log_gap.hpp"
#include "orchestrator/output/prefix.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/output/terminal.hpp"
#include "orchestrator/plan/environment.hpp"

namespace trun {
namespace {

constexpr std::size_t job_id_bytes = 5;
constexpr std::size_t token_bytes = 16;
constexpr std::size_t job_name_bytes_max = 100;
constexpr std::uint32_t restarts_max = 1'000'000;
constexpr std::uint32_t restarts_with_checkpoints = 3;

Duration parse_positive_duration(const std::string& text) {
  const Duration duration = parse_duration(text);
  if (duration == 0ms) throw UsageError("the time must be more than 0");
  return duration;
}

std::string current_folder() {
  std::error_code gone;
  const std::filesystem::path folder = std::filesystem::current_path(gone);
  if (gone) throw UsageError("the current folder no longer exists; cd to another");
  return folder;
}

}  // namespace

JobFlags::JobFlags(Flags& flags, Offer offer, ProjectFileOptions::Use file_use)
    : flags_(flags),
      project_file_(flags,
                    offer == Offer::connections ? ProjectFileOptions::Use::nothing : file_use) {
  flags.section("Options");
  flags.flag("-v,--verbose", "Say each step that trun takes, with its time", options_.verbose);
  flags.section("Hosts");
  flags.option("-H,--hosts", "FILE|LIST", "A host file, or a list: gpu[01-04]:8,ada@big",
               [this](const auto& value) { hosts_ = value; });
  add_connections(flags);
  if (offer == Offer::connections) return;
  add_selection(flags);
  if (offer == Offer::selection) return;
  add_placement(flags);
  if (offer == Offer::placement) return;
  add_setting(flags);
  add_limits(flags);
  add_restarts(flags);
  add_output(flags);
}

void JobFlags::add_selection(Flags& flags) {
  PlanRequest& request = spec_.request;
  flags.repeatable("--select", "K=V", "Use only hosts with this label",
                   [&](const auto& value) { request.select.push_back(LabelRule::parse(value)); });
  flags.repeatable("--exclude", "LIST", "Leave out these hosts",
                   [&](const auto& value) { request.exclude.push_back(value); });
  flags.repeatable("-x,--env", "K[=V]", "Set or forward a variable; also 'HF_*' and K+=V",
                   [this](const auto& value) { add_variable(spec_, value); });
}

void JobFlags::add_placement(Flags& flags) {
  PlanRequest& request = spec_.request;
  flags.section("Placement");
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
  flags.repeatable("--prefer", "K=V", "Fill hosts with this label first",
                   [&](const auto& value) { request.prefer.push_back(LabelRule::parse(value)); });
  flags.option("--gpus-per-rank", "X", "0, a fraction, a whole number or all",
               [&](const auto& value) { request.gpus_per_rank = parse_gpu_share(value); });
  flags.option("--network", "CIDR|NAME", "The network for ranks (chosen by probing)",
               [this](const auto& value) { spec_.network = NetworkRule::parse(value); });
}

void JobFlags::add_setting(Flags& flags) {
  flags.section("The job");
  flags.flag("--sync", "Copy this folder to each host, and run there", files_.sync);
  flags.flag("--sync-python", "Send the active venv or conda environment too", files_.sync_python);
  flags.flag("--no-sync-python", "Use the hosts' own Python", no_sync_python_);
  flags.repeatable("--copy", "PATH", "Also send this data, even if ignored or large",
                   [this](const auto& value) { files_.copies.push_back(value); });
  flags.option("--setup", "CMD", "Run this on each host first, such as 'uv sync'",
               [this](const auto& value) { spec_.setup = value; });
  flags.option("--workdir", "DIR", "Run there; copy and compare nothing",
               [this](const auto& value) {
                 if (value.empty()) throw UsageError("the folder's name is empty");
                 const bool relative = !value.starts_with('/') && !value.starts_with('~');
                 spec_.workdir = relative ? current_folder() + "/" + value : value;
               });
  flags.flag("--detach", "Print the job's id once it runs, and return", detach_);
  flags.choice("--bind", "WHAT", "numa, core or none (numa if GPUs cover all nodes)",
               {"numa", "core", "none"},
               [this](std::size_t chosen) { spec_.binding = static_cast<Binding>(1 + chosen); });
  flags.choice("--store", "WHO", "Serves PyTorch's store: trun (default) or rank0",
               {"trun", "rank0"}, [this](std::size_t chosen) { spec_.serves_store = chosen == 0; });
  flags.flag("--no-torch-hook", "Do not watch PyTorch's collectives in the ranks",
             spec_.has_no_hook);
  flags.flag("--pass-local-rank", "Give PROGRAM --local_rank=N, as deepspeed does",
             spec_.passes_local_rank);
  flags.option("--name", "NAME", "A name for the job, for trun status", [this](const auto& value) {
    if (value.empty() || value == "last" || value.size() > job_name_bytes_max ||
        !is_plain_text(value)) {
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
  flags.option("--wait", "T", "Queue for free GPUs (run: 0; submit: forever)",
               [&](const auto& value) {
                 wait_given_ = true;
                 timing.wait = value == "forever" ? duration_max : parse_duration(value);
               });
  flags.option("--stall-timeout", "T", "Limit on no output and no collective (none)",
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
               [&](const auto& value) {
                 restarts_given_ = true;
                 restarts.most = parse_count(value, 0, restarts_max);
               });
  checkpoints_.add_to(flags);
  flags.option("--notify", "CMD", "Run this at each restart and at the end",
               [this](const auto& value) { spec_.notify = value; });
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
                     Rank(parse_count(value, 0, ranks_max - 1));
               });
  flags.choice("--pty", "WHEN", "A terminal as ranks' stdout: auto, always, never",
               {"auto", "always", "never"},
               [this](std::size_t chosen) { pty_ = static_cast<Pty>(chosen); });
  flags.option("--max-log-size", "SIZE", "Save only the start and end of longer logs (none)",
               [&](const auto& value) {
                 console.log_bytes_max = parse_size(value);
                 if (console.log_bytes_max < log_limit_min)
                   throw UsageError("use at least 1K; to save all, leave the option out");
               });
  flags.flag("--fold", "Merge equal lines from several ranks as [0-63]", console.fold);
  flags.flag("-q,--quiet", "Only errors from trun itself", options_.quiet);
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
  spec.created = wall_time();
  spec.command = std::move(command);
  const bool has_roles = spec.command.empty();
  project_file_.announce(has_roles);
  spec.terminal = rank_terminal();
  if (at_home == AtHome::pool) {
    spec.request.roles = pool_roles();
    spec.request.slot_per_core = true;
    if (!placement_given_) spec.request.placement = Placement::spread;
  }
  spec.host_list = hosts_            ? load_hosts(*hosts_, home_folder())
                   : in_allocation() ? slurm_hosts(current_environment())
                                     : this_machine();
  std::vector<Host> all_listed = spec.head.empty() ? std::vector<Host>() : spec.host_list.hosts;
  EligibleHosts eligible = eligible_hosts(std::move(spec.host_list.hosts), spec.request);
  spec.host_list.hosts = std::move(eligible.hosts);
  spec.hosts_filtered_out = std::move(eligible.notes);
  if (has_roles) project_file_.add_roles(spec);
  if (const std::size_t listed = spec.host_list.hosts.size(); spec.restarts.min_hosts > listed) {
    throw UsageError(formatted("--min-hosts is {}, but the job has only {} to choose from",
                               *spec.restarts.min_hosts, count_of(listed, "host")));
  }
  if (!hosts_ && !in_allocation() && !spec.request.ranks && !spec.request.ranks_per_host &&
      !spec.request.rank_per) {
    if (at_home == AtHome::one_rank) spec.request.ranks = 1;
    if (at_home == AtHome::all_gpus) spec.request.ranks_without_gpus = 2;
  }

  if (!spec.head.empty()) add_head(spec, std::move(all_listed));

  const Variables environment = current_environment();
  spec.forwarded = forwarded_variables(environment);
  spec.search_paths = forwarded_search_paths(environment);
  if (spec.command != std::vector<std::string>{"trun"} && at_home != AtHome::all_gpus) {
    add_notes_on_variables(spec, environment);
  }
  if (at_home == AtHome::one_rank && spec.command.front() != "trun" &&
      is_regular_file(".deepspeed_env"))
    spec.notes.emplace_back(
        "trun does not read .deepspeed_env; give each of its lines as -x NAME=VALUE");
  if (at_home == AtHome::one_rank && spec.request.ranks != 1U) {
    if (auto warning = warn_of_nested_launcher(flags_.given(), spec.command))
      spec.notes.push_back(std::move(*warning));
  }
  if (files_.sync_python && no_sync_python_) {
    throw UsageError("--sync-python and --no-sync-python contradict each other; choose one");
  }
  FileOptions files = files_;
  files.shows_progress = !options_.quiet;
  spec.project.folder = current_folder();
  spec.checkpoints = checkpoints_.make_spec(spec.project.folder);
  if (spec.checkpoints && at_home == AtHome::pool) {
    throw UsageError("a pool has no --checkpoints; it resumes from its --results");
  }
  if (!spec.checkpoints && !spec.command.empty() && spec.command.front() != "trun" &&
      std::ranges::count(spec.command, "--checkpoints") > 0) {
    spec.notes.emplace_back("--checkpoints follows the program, so trun keeps no checkpoints");
  }
  if (spec.checkpoints && !restarts_given_) spec.restarts.most = restarts_with_checkpoints;
  describe_files(spec, files);
  return spec;
}

void JobFlags::default_to_hosts_toml() {
  if (!hosts_ && !standalone_ && !in_allocation() && is_regular_file("hosts.toml"))
    hosts_ = "hosts.toml";
}

JobSpec JobFlags::make_spec_for_hosts(std::vector<std::string> command) {
  default_to_hosts_toml();
  spec_.workdir = "/";
  JobSpec spec = make_spec(std::move(command));
  spec.workdir.clear();
  spec.project = {.folder = "/"};
  spec.request.gpus_per_rank = 0;
  spec.dry_run = true;
  return spec;
}

void JobFlags::submit(std::string head) {
  if (in_allocation()) {
    throw UsageError("a submitted job would end with this Slurm allocation",
                     "let Slurm keep it instead: sbatch --wrap 'trun run PROGRAM'");
  }
  default_to_hosts_toml();
  if (!wait_given_) spec_.timing.wait = duration_max;
  spec_.launch = Launch::handing_over;
  spec_.head = std::move(head);
  detach_ = true;
  files_.sync = files_.sync || spec_.workdir.empty();
  files_.offers_python = !files_.sync_python && !no_sync_python_ && spec_.setup.empty();
}

void JobFlags::add_head(JobSpec& spec, std::vector<Host> listed) const {
  std::vector<Host>& hosts = spec.host_list.hosts;
  if (std::ranges::count(listed, spec.head, &Host::name) == 0) {
    std::vector<Host> named = load_hosts(spec.head, home_folder()).hosts;
    if (named.size() != 1)
      throw UsageError(formatted("--head takes one host, and {} names several", quote(spec.head)));
    spec.head = named.front().name;
    listed.push_back(std::move(named.front()));
  }
  if (std::ranges::count(hosts, spec.head, &Host::name) > 0) return;
  Host& head = hosts.emplace_back(*std::ranges::find(listed, spec.head, &Host::name));
  head.slots = 0;
  head.gpus.reset();
  head.is_only_head = true;
}

Reach JobFlags::reach() const {
  JobSpec spec;
  if (hosts_) spec.host_list = load_hosts(*hosts_, home_folder());
  DialOptions dial = launch_options(spec).dial;
  if (dial.via == Via::srun && options_.dial.via != Via::srun) dial.via = Via::automatic;
  return {std::move(spec.host_list.hosts), std::move(dial)};
}

bool JobFlags::in_allocation() const {
  // A rank's own use of trun stays on its host.
  return !standalone_ && !environment_value("SLURM_JOB_NODELIST").empty() &&
         environment_value("TRUN_JOB_ID").empty() && !is_alone_without_srun();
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
  if (via == Via::srun && !spec.command.empty()) options.dial.srun_gres = find_gres_for_steps();
  return options;
}

std::optional<int> JobFlags::detach(const JobSpec& spec, LaunchOptions& options) const {
  const auto is_local = [](const Host& host) { return host.is_local; };
  if (detach_ && !spec.dry_run && !options.quiet && !in_allocation() &&
      std::ranges::none_of(spec.host_list.hosts, is_local)) {
    print_note(
        "this job ends if this machine sleeps or leaves the network; trun submit hands it to the "
        "hosts");
  }
  return detach_ && !spec.dry_run ? detach_job(spec, options) : std::nullopt;
}

}  // namespace trun
