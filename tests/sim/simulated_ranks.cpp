#include "tests/sim/simulated_ranks.hpp"

#include <csignal>

namespace trun::sim {

ProcessId SimulatedRanks::start(Rank rank) {
  const ProcessId pid = ++last_pid_;
  processes_[pid] = {rank};
  count_running(1);
  const Role& role = start_.role_of(rank);
  if (role.controls_respawns) later(pid, 10ms, [this] { hooks_.send(PoolOrder{}); });
  if (role.on_exit != OnExit::respawn) work(pid);
  return pid;
}

void SimulatedRanks::later(ProcessId pid, Duration delay, const Deed& deed) {
  world_.after(delay, [this, pid, deed] {
    const auto process = processes_.find(pid);
    if (process == processes_.end()) return;
    if (process->second.is_stopped) {
      process->second.held.push_back(deed);
    } else {
      deed();
    }
  });
}

void SimulatedRanks::work(ProcessId pid) {
  later(pid, 200ms + world_.up_to(300ms), [this, pid] { take_step(pid); });
}

void SimulatedRanks::take_step(ProcessId pid) {
  RankProcess& process = processes_.at(pid);
  if (process.hangs) return;
  const bool is_gang = start_.role_of(process.rank).is_gang;
  if (is_gang && process.joins_begun < world_.program.join_payloads.size()) {
    const Signature joining{.collective = Collective::join, .world_size = start_.world_size};
    const std::string& payload = world_.program.join_payloads[process.joins_begun++];
    hooks_.call(process.rank, pid, Call{.signature = joining, .payload = payload});
    return;
  }
  if (process.steps_begun == world_.program.steps) {
    if (is_gang || (workers_awaited_.empty() && world_.has_job_started)) {
      end(pid, 0);
    } else {
      work(pid);
    }
    return;
  }
  ++process.steps_begun;
  if (const std::size_t bytes = world_.program.bytes_per_step; bytes > 0) {
    world_.bytes_printed += bytes;
    hooks_.send(Output{process.rank, Stream::out, std::string(bytes, 'x')});
  }
  if (!is_gang) {
    work(pid);
    return;
  }
  ++world_.arrived_by_attempt_and_step[{start_.attempt, process.steps_begun}];
  hooks_.call(process.rank, pid, Call{.signature = {.world_size = start_.world_size}});
}

void SimulatedRanks::answer(ProcessId pid, const CallResult& result) {
  if (!processes_.contains(pid) || processes_.at(pid).hangs) return;
  if (result.status != CallStatus::ok) {
    later(pid, world_.up_to(50ms), [this, pid] { end(pid, 1 << 8); });
    return;
  }
  const std::uint32_t step = processes_.at(pid).steps_begun;
  const bool was_join = step == 0;
  const std::size_t arrived = world_.arrived_by_attempt_and_step[{start_.attempt, step}];
  world_.require(was_join || arrived == start_.world_size, "a barrier never opens early");
  work(pid);
}

void SimulatedRanks::tell_driver(const PoolNews& news) {
  for (const PoolWorker& worker : news.workers) {
    workers_awaited_.erase(worker.worker);
    if (worker.state == PoolWorker::State::ended) workers_awaited_.insert(worker.worker);
    if (worker.state != PoolWorker::State::started) continue;
    hooks_.send(PoolOrder{PoolOrder::Kind::ready, worker.worker, worker.generation});
  }
}

void SimulatedRanks::signal(ProcessId pid, int signal) {
  if (!processes_.contains(pid)) return;
  if (signal == SIGKILL) end(pid, SIGKILL);
  if (signal == SIGSTOP || signal == SIGCONT) set_stopped(pid, signal == SIGSTOP);
  if (signal != SIGTERM) return;
  processes_.at(pid).hangs = true;
  const bool is_stubborn = world_.one_in(6);
  if (!is_stubborn) later(pid, world_.up_to(20ms), [this, pid] { end(pid, SIGTERM); });
}

void SimulatedRanks::signal_all(int signal_number) {
  std::vector<ProcessId> pids;
  pids.reserve(processes_.size());
  for (const auto& [pid, process] : processes_) pids.push_back(pid);
  for (const ProcessId pid : pids) signal(pid, signal_number);
}

void SimulatedRanks::set_stopped(ProcessId pid, bool is_stopped) {
  RankProcess& process = processes_.at(pid);
  if (process.is_stopped == is_stopped) return;
  process.is_stopped = is_stopped;
  count_running(is_stopped ? -1 : 1);
  for (const Deed& deed : std::exchange(process.held, {})) later(pid, 0ms, deed);
}

void SimulatedRanks::count_running(int change) {
  world_.running_by_attempt[start_.attempt] += static_cast<std::size_t>(change);
  for (const auto& [attempt, count] : world_.running_by_attempt) {
    world_.require(change < 0 || attempt == start_.attempt || count == 0,
                   "two attempts never overlap");
  }
}

void SimulatedRanks::end(ProcessId pid, int wait_status) {
  const RankProcess process = std::move(processes_.extract(pid).mapped());
  if (!process.is_stopped) count_running(-1);
  hooks_.on_exit(process.rank, pid, wait_status);
}

ProcessId SimulatedRanks::pid_of(Rank rank) const {
  for (const auto& [pid, process] : processes_) {
    if (process.rank == rank && !process.is_stopped) return pid;
  }
  return 0;
}

bool SimulatedRanks::exit(Rank rank, int wait_status, const std::string& stderr_tail) {
  const ProcessId pid = pid_of(rank);
  if (pid == 0) return false;
  tails_[rank] = stderr_tail;
  end(pid, wait_status);
  return true;
}

void SimulatedRanks::exit_after(Duration delay, Rank rank, int wait_status,
                                const std::string& stderr_tail) {
  later(pid_of(rank), delay, [=, this] { exit(rank, wait_status, stderr_tail); });
}

bool SimulatedRanks::hang(Rank rank) {
  const ProcessId pid = pid_of(rank);
  if (pid == 0 || start_.world_size == 1 || !start_.role_of(rank).is_gang) return false;
  RankProcess& process = processes_.at(pid);
  if (process.steps_begun == world_.program.steps) return false;
  process.hangs = true;
  return true;
}

}  // namespace trun::sim
