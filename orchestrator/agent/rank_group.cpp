#include "orchestrator/agent/rank_group.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/ranks/binding.hpp"
#include "orchestrator/agent/ranks/program.hpp"
#include "orchestrator/files/project.hpp"
#include "orchestrator/plan/environment.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

// A failure's verdict waits no longer than this for nvidia-smi.
constexpr Duration gpu_check_timeout = 10s;
// The hook reads the whole recorder every few seconds. PyTorch's 2,000 entries would take 100 ms.
constexpr const char* flight_recorder_entries = "128";

/// Returns the place after the program, or after the script or module that an interpreter runs.
std::uint32_t first_own_argument(const std::vector<std::string>& arguments) {
  const std::vector<std::size_t> files = program_arguments(arguments);
  std::size_t last = files.empty() ? 0 : files.back();
  const auto module = std::ranges::find(arguments, "-m");
  if (last == 0 && contains(arguments.front(), "python") && arguments.end() - module > 1)
    last = static_cast<std::size_t>(module - arguments.begin()) + 1;
  return static_cast<std::uint32_t>(last + 1);
}

}  // namespace

RankGroup::RankGroup(EventLoop& loop, const Preparation& preparation, Start start,
                     SendToLauncher send, KeeperProcess::OnEvent on_event)
    : loop_(loop),
      preparation_(preparation),
      start_(std::move(start)),
      token_(
          digest_of(formatted("{} {}", preparation.survey().token, start_.attempt)).substr(0, 32)),
      send_(std::move(send)),
      output_(loop, start_.output_credit, send_) {
  const Command& command = preparation.command();
  open_worlds();
  if (start_.hooks_python) {
    hooks_.emplace(loop, running_, send_, [this](const std::string& store) {
      if (std::ranges::none_of(worlds_,
                               [&](const auto& each) { return each.second.may_serve(store); }))
        warn_of_absent_store(store);
    });
  }

  KeeperTask task{.first_rank = start_.first_rank,
                  .folder = command.folder,
                  .job_program = command.program,
                  .claims = preparation.sharing().claim_descriptors()};
  std::vector<Descriptor> descriptors;
  Rank rank = start_.first_rank;
  for (std::vector<std::uint32_t>& cpus : cpus_of_ranks(start_, preparation.gpus())) {
    task.ranks.push_back(keeper_rank(rank, descriptors));
    task.ranks.back().cpus = std::move(cpus);
    ++rank;
  }
  fit_threads_to_cpus(task);
  if (!preparation.gpus().empty()) kernel_log_.emplace();
  // The keeper starts first, so that the folder is removed even if the agent is killed right now.
  const std::vector<std::string> paths = Scratch::choose_paths(preparation.survey().job_id);
  keeper_ = std::make_unique<KeeperProcess>(
      loop, task, paths, [this, on_event = std::move(on_event)](HostEvent event) {
        note_processes(event);
        on_event(std::move(event));
      });
  scratch_.emplace(paths);
  for (std::uint32_t role = 0; role < start_.roles.size(); ++role) {
    const bool is_here = start_.worlds.empty() || worlds_.contains(role);
    task.roles.push_back(is_here ? keeper_role(role) : KeeperRole{});
  }
  rank = start_.first_rank;
  for (KeeperRank& each : task.ranks) {
    if (start_.role_of(rank).is_gang) each.variables["TORCHELASTIC_ERROR_FILE"] = error_file(rank);
    if (task.roles.at(each.role).environment.contains("PMIX_NAMESPACE"))
      each.variables["PMIX_RANK"] = each.variables["PMI_RANK"];
    ++rank;
  }
  keeper_->assign(task);
  meter_.emplace(loop, start_, running_, preparation.gpu_tool(), send_);
}

void RankGroup::open_worlds() {
  const auto on_abort = [this](RankAborted aborted) { report_abort(std::move(aborted)); };
  Rank first = start_.first_rank;
  if (start_.worlds.empty())
    worlds_.try_emplace(0, loop_, token_, start_, first, std::nullopt, send_, on_abort);
  for (std::uint32_t index = 0; index < start_.worlds.size(); ++index) {
    const Start& world = start_.worlds[index];
    if (world.ranks.empty()) continue;
    worlds_.try_emplace(index, loop_, token_, world, first, index, send_, on_abort);
    first = Rank{first + static_cast<std::uint32_t>(world.ranks.size())};
  }
}

/// MPICH's MPI_Abort returns, and counts on the launcher to end the rank at once.
void RankGroup::report_abort(RankAborted aborted) {
  const Rank rank = aborted.rank;
  aborted.stderr_tail = output_.stderr_tail(rank);
  send_(std::move(aborted));
  if (running_.contains(rank) && aborted_.insert(rank).second) keeper_->order(KillRank{rank});
}

void RankGroup::warn_of_absent_store(const std::string& store) {
  send_(HostWarning{formatted(
      "init_process_group is calling {}, where nothing answers: the script has set its own "
      "MASTER_PORT or address, and PyTorch expects the launcher to serve that\n"
      "run it with --store rank0, or keep the MASTER_ADDR and MASTER_PORT that trun sets",
      printable(store))});
}

WorldPorts& RankGroup::world_of(std::uint32_t role) {
  const auto world = worlds_.find(start_.worlds.empty() ? 0 : role);
  if (world == worlds_.end()) throw ProtocolError("a message for a world that is not here");
  return world->second;
}

KeeperRole RankGroup::keeper_role(std::uint32_t index) {
  const Role& role = start_.roles[index];
  WorldPorts& world = world_of(index);
  Variables environment = environment_of_role(world.start(), role, preparation_.environment(),
                                              preparation_.survey().variables);
  Command command = preparation_.command();
  if (const auto commands = split_commands(command.arguments); commands.size() > 1) {
    command = resolve_command(commands.at(index), command.folder, environment);
  }
  if (role.is_gang) {
    world.open_pmix(
        command, scratch_->folder(), environment,
        [this](Rank rank, const std::string& text) { output_.add_to_stderr(rank, text); });
  }
  KeeperRole result{.program = command.program,
                    .arguments = command.arguments,
                    .environment = std::move(environment),
                    .generation_variable = role.generation_variable,
                    .respawns = role.on_exit == OnExit::respawn};
  if (start_.passes_local_rank && role.is_gang)
    result.local_rank_place = first_own_argument(command.arguments);
  if (!role.wrapper.empty()) {
    result.program = own_binary_path();
    result.arguments.front() = command.program;
    result.arguments.insert(result.arguments.begin(), role.wrapper.begin(), role.wrapper.end());
  }
  result.environment["TRUN_RENDEZVOUS"] = world.rendezvous_address();
  result.environment["TRUN_TOKEN"] = token_;
  result.environment["PWD"] = command.folder;
  if (hooks_) {
    result.environment["TRUN_HOOK"] = hooks_->name();
    result.environment.try_emplace("TORCH_FR_BUFFER_SIZE", flight_recorder_entries);
    scratch_->add_python_hook(result.environment, command.folder);
  }
  scratch_->add_search_paths(result.environment);
  return result;
}

KeeperRank RankGroup::keeper_rank(Rank rank, std::vector<Descriptor>& descriptors) {
  const auto keep = [&](Descriptor end) { return descriptors.emplace_back(std::move(end)).get(); };
  const RankStart& own = start_.ranks[rank - start_.first_rank];
  const Role& role = start_.role_of(rank);
  KeeperRank result{.role = own.role, .variables = own.variables};
  if (rank == start_.stdin_rank) {
    Pipe pipe = make_pipe();
    result.in = keep(std::move(pipe.reader));
    input_.emplace(loop_, std::move(pipe.writer), send_);
  }
  const auto terminal = role.takes_terminal ? start_.terminal : std::nullopt;
  result.out = keep(output_.open(rank, Stream::out, terminal));
  result.err = keep(output_.open(rank, Stream::err, std::nullopt));
  if (role.is_gang) result.pmi = keep(world_of(own.role).open_pmi(rank));
  return result;
}

/// The launcher's default assumes that the ranks have all of the host's CPUs.
void RankGroup::fit_threads_to_cpus(KeeperTask& task) const {
  const std::string name = "OMP_NUM_THREADS";
  if (preparation_.environment().contains(name) || !start_.defaults.contains(name)) return;
  const std::uint64_t usual = parse_unsigned(start_.defaults.at(name)).value_or(1);
  std::map<std::vector<std::uint32_t>, std::size_t> ranks_by_cpus;
  for (const KeeperRank& rank : task.ranks) ++ranks_by_cpus[rank.cpus];
  for (KeeperRank& rank : task.ranks) {
    if (rank.cpus.empty() || start_.roles.at(rank.role).variables.contains(name)) continue;
    const std::uint64_t share = rank.cpus.size() / ranks_by_cpus[rank.cpus];
    rank.variables[name] = std::to_string(std::clamp<std::uint64_t>(share, 1, usual));
  }
}

void RankGroup::check_gpus(std::function<void(GpuTroubles)> done) {
  if (!kernel_log_ || !preparation_.gpu_tool()) {
    loop_.post([done = std::move(done)] { done({}); });
    return;
  }
  const auto compare = [this, done = std::move(done)](const GpuSurvey::Result& now) {
    done({find_troubles(preparation_.gpus(), now.gpus, now.failure,
                        kernel_log_->read_driver_messages())});
  };
  gpu_survey_.emplace(loop_, *preparation_.gpu_tool(), gpu_check_timeout, compare);
}

std::string RankGroup::error_file(Rank rank) const {
  return formatted("{}/error-{}.json", scratch_->folder(), rank - start_.first_rank);
}

void RankGroup::note_processes(const HostEvent& event) {
  const auto* reported = std::get_if<host_event::Reported>(&event);
  if (reported == nullptr) return;
  if (const auto* started = std::get_if<Started>(&reported->report)) {
    for (std::uint32_t index = 0; index < started->pids.size(); ++index) {
      running_[start_.rank_at(index)] = started->pids[index];
    }
  }
  const auto* respawned = std::get_if<Respawned>(&reported->report);
  if (respawned != nullptr && respawned->pid != 0) running_[respawned->rank] = respawned->pid;
}

void RankGroup::serve(ToAgent message) {
  std::visit(Overloaded{
                 [&](OutputCredit& credit) { output_.add_credit(credit.stream, credit.bytes); },
                 [&](Input& input) {
                   if (input_ && input.attempt == start_.attempt) input_->write(input);
                 },
                 [&](AskStacks&) { read_stacks(); },
                 [&](AskTorch& question) {
                   if (hooks_) hooks_->ask(question);
                 },
                 [&](AskGpuHealth&) { report_gpu_health(); },
                 [&](InWorld& inner) {
                   // It may be a late one of an attempt in which the host had other roles.
                   if (worlds_.contains(inner.world))
                     world_of(inner.world).serve(decode_to_agent(inner.message), running_);
                 },
                 [&](auto& other) { world_of(0).serve(std::move(other), running_); },
             },
             message);
}

void RankGroup::read_stacks() {
  const Environment& environment = preparation_.environment();
  const std::map<Rank, pid_t> at_work = processes_at_work(running_);
  const std::optional<Command> py_spy = find_tool("py-spy", environment);
  const auto use_tools = [this, at_work, py_spy, gdb = find_tool("gdb", environment)](
                             const std::map<Rank, std::string>& known) {
    stack_reader_ = std::make_unique<StackReader>(loop_, at_work, known, py_spy, gdb, send_);
  };
  // py-spy disturbs a rank less than a signal does.
  if (hooks_) return hooks_->read_stacks(at_work, !py_spy, use_tools);
  use_tools({});
}

void RankGroup::report_gpu_health() {
  const std::optional<Command>& tool = preparation_.gpu_tool();
  if (!tool) return send_(GpuHealth{});
  health_survey_.emplace(loop_, *tool, gpu_check_timeout,
                         [this](const GpuSurvey::Result& found) { send_(GpuHealth{found.gpus}); });
}

void RankGroup::order_keeper(const KeeperOrder& order) {
  if (std::holds_alternative<KeeperLease>(order)) oom_.sample();
  keeper_->order(order);
}

void RankGroup::report_exit(RankExited exited) {
  const bool had_started = running_.erase(exited.rank) > 0;
  if (aborted_.contains(exited.rank)) exited.signal_sent = SIGKILL;
  world_of(start_.ranks.at(exited.rank - start_.first_rank).role).note_exit(exited);
  const bool needs_explaining =
      exited.wait_status != 0 || start_.role_of(exited.rank).on_exit == OnExit::respawn;
  if (had_started && needs_explaining) {
    exited.stderr_tail =
        read_error_file(error_file(exited.rank)).value_or(output_.stderr_tail(exited.rank));
    exited.out_of_memory = exited.signal_sent == 0 && oom_.has_struck();
  }
  send_(std::move(exited));
}

void RankGroup::drop_output() {
  // A rank that saves its work must not block on output that nobody will read.
  for (const Stream stream : {Stream::out, Stream::err}) output_.add_credit(stream, INT64_MAX / 8);
}

void RankGroup::close() {
  keeper_->close();
  remove_tree(scratch_->folder());
  output_.drain();
  stack_reader_.reset();
  hooks_.reset();
  health_survey_.reset();
  meter_.reset();
  for (auto& [index, world] : worlds_) world.close();
}

}  // namespace trun
