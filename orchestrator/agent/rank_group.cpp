#include "orchestrator/agent/rank_group.hpp"

#include <unistd.h>

#include <cstring>
#include <utility>

#include "orchestrator/agent/binding.hpp"
#include "orchestrator/agent/descendants.hpp"
#include "orchestrator/agent/open_mpi.hpp"
#include "orchestrator/agent/program.hpp"
#include "orchestrator/plan/environment.hpp"
#include "transport/digest.hpp"
#include "transport/folders.hpp"
#include "transport/own_binary.hpp"
#include "transport/text.hpp"
#include "transport/wait_status.hpp"

namespace trun {

RankGroup::RankGroup(EventLoop& loop, const Preparation& preparation, Start start, Duration lease,
                     SendToLauncher send, std::function<void(const Finished&)> on_gone)
    : loop_(loop),
      preparation_(preparation),
      start_(std::move(start)),
      token_(
          digest_of(formatted("{} {}", preparation.survey().token, start_.attempt)).substr(0, 32)),
      send_(std::move(send)),
      on_gone_(std::move(on_gone)),
      scratch_(preparation.survey().job_id),
      output_(loop, start_.output_credit, send_),
      rendezvous_(loop, token_, start_, send_),
      pmi_(loop, start_, rendezvous_,
           [this](Rank rank, int code) {
             send_(RankAborted{rank, code, output_.last_words(rank)});
           }),
      cpus_(cpus_of_ranks(start_, preparation.gpus())) {
  if (start_.world_size > 1 && !start_.is_pool) refuse_open_mpi(preparation.command());
  if (start_.store) store_.emplace(loop, *start_.store, send_);
  const Environment shared = shared_environment();
  std::vector<Streams> streams(start_.rank_variables.size());
  KeeperTask task{.rank_count = static_cast<std::uint32_t>(streams.size()),
                  .command_of =
                      [&](std::uint32_t local_rank, int generation) {
                        return command_of(local_rank, generation, shared, streams[local_rank]);
                      },
                  .descriptors = {},
                  .scratch_folder = scratch_.folder(),
                  .lease = lease};
  Rank rank = start_.first_rank;
  for (Streams& own : streams) {
    std::vector<int>& list = start_.is_pool && rank > 0 ? task.reused : task.descriptors;
    own = open_streams(rank++);
    for (const Descriptor* each : {&own.in, &own.out, &own.err, &own.pmi}) {
      if (*each) list.push_back(each->get());
    }
  }

  auto [ours, theirs] = make_socket_pair();
  loop.on_child_exit(fork_keeper(task, theirs), [this](int status) { on_keeper_exit(status); });
  meter_.emplace(loop, start_, running_, preparation.tool("nvidia-smi"), send_);
  keeper_socket_ = std::move(ours);
  keeper_watcher_.emplace(loop, keeper_socket_.get()).when_readable([this] { read_reports(); });
}

RankGroup::Streams RankGroup::open_streams(Rank rank) {
  Descriptor in;
  if (rank == start_.stdin_rank) {
    Pipe pipe = make_pipe();
    in = std::move(pipe.reader);
    input_.emplace(loop_, std::move(pipe.writer), send_);
  }
  const auto terminal = rank > 0 || start_.terminal_for_rank_0 ? start_.terminal : std::nullopt;
  return {std::move(in), output_.open(rank, Stream::out, terminal),
          output_.open(rank, Stream::err, std::nullopt),
          start_.is_pool ? Descriptor() : pmi_.open(rank)};
}

Command RankGroup::command_of(std::uint32_t local_rank, int generation, const Environment& shared,
                              const Streams& streams) const {
  Environment environment = start_.rank_variables[local_rank];
  if (!start_.is_pool) environment["TORCHELASTIC_ERROR_FILE"] = error_file(local_rank);
  if (environment.contains("TRUN_WORKER"))
    environment["TRUN_WORKER_GENERATION"] = std::to_string(generation);
  environment.insert(shared.begin(), shared.end());
  Command command = preparation_.command();
  if (const std::vector<std::string>& wrapper = preparation_.survey().wrapper; !wrapper.empty()) {
    command.arguments.front() = std::exchange(command.program, own_binary_path());
    command.arguments.insert(command.arguments.begin(), wrapper.begin(), wrapper.end());
  }
  if (streams.pmi) {
    command.extra_descriptor = {streams.pmi.get(), pmi_descriptor};
    environment["PMI_FD"] = std::to_string(pmi_descriptor);
  }
  command.cpus = cpus_[local_rank];
  command.environment = flatten(environment);
  command.standard_streams = {streams.in.get(), streams.out.get(), streams.err.get()};
  return command;
}

std::string RankGroup::error_file(std::uint32_t local_rank) const {
  return formatted("{}/error-{}.json", scratch_.folder(), local_rank);
}

Environment RankGroup::shared_environment() const {
  Environment environment = start_.variables;  // What is inserted first wins.
  environment["TRUN_RENDEZVOUS"] = rendezvous_.address();
  environment["TRUN_TOKEN"] = token_;
  environment["PWD"] = preparation_.command().folder;
  environment.insert(preparation_.environment().begin(), preparation_.environment().end());
  environment.insert(start_.defaults.begin(), start_.defaults.end());
  if (start_.is_pool)
    std::erase_if(environment,
                  [](const auto& variable) { return describes_a_gang(variable.first); });
  scratch_.add_search_paths(environment);
  return environment;
}

void RankGroup::order(const KeeperOrder& order) {
  if (order.kind == KeeperOrder::Kind::lease) oom_.sample();
  // Only a keeper that is dead or stopped lets its socket fill, and then orders are no use.
  [[maybe_unused]] const ssize_t count = ::write(keeper_socket_.get(), &order, sizeof order);
}

void RankGroup::drop_output() {
  for (const Stream stream : {Stream::out, Stream::err}) output_.add_credit(stream, INT64_MAX / 8);
}

void RankGroup::receive(const Input& input) {
  if (input_ && input.attempt == start_.attempt) input_->write(input);
}

void RankGroup::receive(const Respawn& respawn) {
  order({KeeperOrder::Kind::respawn,
         {},
         static_cast<int>(respawn.generation),
         respawn.rank - start_.first_rank});
}

void RankGroup::receive(AskStacks /*ask*/) {
  stack_reader_ = std::make_unique<StackReader>(loop_, running_, preparation_.tool("py-spy"),
                                                preparation_.tool("gdb"), send_);
}

void RankGroup::read_reports() {
  std::array<char, 65536> buffer;
  ssize_t count = 0;
  while ((count = ::read(keeper_socket_.get(), buffer.data(), buffer.size())) > 0) {
    reports_.append(buffer.data(), static_cast<std::size_t>(count));
  }
  const bool more_may_come = count < 0 && errno == EAGAIN;
  std::size_t used = 0;
  for (KeeperReport report{}; used + sizeof report <= reports_.size(); used += sizeof report) {
    std::memcpy(&report, &reports_[used], sizeof report);
    handle(report);
  }
  reports_.erase(0, used);
  if (more_may_come && keeper_watcher_) keeper_watcher_->when_readable([this] { read_reports(); });
}

void RankGroup::handle(const KeeperReport& report) {
  const Rank rank = start_.first_rank + report.local_rank;
  const bool again = report.local_rank < started_.pids.size();
  switch (report.kind) {
    case KeeperReport::Kind::started:
      running_[rank] = report.value;
      if (again) {
        send_(Respawned{rank, report.value});
      } else {
        started_.pids.push_back(report.value);
        if (started_.pids.size() == start_.rank_variables.size()) send_(started_);
      }
      break;
    case KeeperReport::Kind::not_started:
      started_.problem = exec_problem(preparation_.command().program, report.value);
      if (again) {
        send_(Respawned{rank});
        send_(RankExited{rank, started_.problem->exit_status << 8, 0, started_.problem->text});
      } else {
        send_(started_);
      }
      break;
    case KeeperReport::Kind::exited:
      report_exit(report);
      break;
    case KeeperReport::Kind::paused:
      send_(Pause{true});
      break;
    case KeeperReport::Kind::survived:
      finished_.survivors.push_back(report.value);
      break;
  }
}

void RankGroup::report_exit(const KeeperReport& report) {
  RankExited exited{.rank = start_.first_rank + report.local_rank,
                    .wait_status = report.value,
                    .signal_sent = report.signal_sent,
                    .peak_bytes = report.peak_bytes};
  running_.erase(exited.rank);
  exited.left_mpi_open = pmi_.is_open(exited.rank) && start_.world_size > 1;
  if (exited.wait_status != 0 || start_.is_pool) {
    exited.last_words =
        read_error_file(error_file(report.local_rank)).value_or(output_.last_words(exited.rank));
    exited.out_of_memory = report.signal_sent == 0 && oom_.has_struck();
  }
  send_(std::move(exited));
}

void RankGroup::on_keeper_exit(int wait_status) {
  keeper_watcher_.reset();
  read_reports();
  if (wait_status != 0) {
    send_(Leaving{"the keeper of its ranks " + describe_exit(wait_status)});
    finished_.survivors = kill_descendants([](pid_t, int, std::uint64_t) {});
  }
  remove_tree(scratch_.folder());
  output_.drain();
  stack_reader_.reset();
  meter_.reset();
  store_.reset();
  pmi_.close();
  rendezvous_.close();
  on_gone_(finished_);
}

}  // namespace trun
