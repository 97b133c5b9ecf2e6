// The processes of one attempt on one host, and the program that they run.
#pragma once

#include "orchestrator/agent/keeper/keeper_events.hpp"
#include "tests/sim/world.hpp"
#include "transport/protocol/agent/messages.hpp"

namespace trun::sim {

/// The ranks of a gang work, print and meet in barriers. A pool's workers run until they are
/// stopped. Its driver exits once it has worked, and no worker is still being replaced.
class SimulatedRanks {
 public:
  struct Hooks {
    std::function<void(Rank, ProcessId, Call)> call;
    std::function<void(FromAgent)> send;
    std::function<void(Rank, ProcessId, int wait_status)> on_exit;
  };

  SimulatedRanks(World& world, Start start, Hooks hooks)
      : world_(world), start_(std::move(start)), hooks_(std::move(hooks)) {}

  [[nodiscard]] ProcessId start(Rank rank);
  void signal(ProcessId pid, int signal);
  void signal_all(int signal);
  void answer(ProcessId pid, const CallResult& result);
  void tell_driver(const PoolNews& news);

  /// These return false, and do nothing, if the rank is not running.
  bool exit(Rank rank, int wait_status, const std::string& stderr_tail);
  void exit_after(Duration delay, Rank rank, int wait_status, const std::string& stderr_tail);
  /// The rank takes no further step. It returns false also if no other rank would wait for it.
  bool hang(Rank rank);

  [[nodiscard]] bool empty() const { return processes_.empty(); }
  [[nodiscard]] std::string stderr_tail(Rank rank) { return tails_[rank]; }

 private:
  struct RankProcess {
    Rank rank{};
    std::size_t joins_begun = 0;
    std::uint32_t steps_begun = 0;
    bool hangs = false;
    bool is_stopped = false;
    std::vector<Deed> held{};  ///< These wait for SIGCONT.
  };

  /// The deed is dropped if the process has ended by then, and put off while it is stopped.
  void later(ProcessId pid, Duration delay, const Deed& deed);
  void work(ProcessId pid);
  void take_step(ProcessId pid);
  void end(ProcessId pid, int wait_status);
  void set_stopped(ProcessId pid, bool is_stopped);
  void count_running(int change);
  [[nodiscard]] ProcessId pid_of(Rank rank) const;

  World& world_;
  Start start_;
  Hooks hooks_;
  std::map<ProcessId, RankProcess> processes_;
  ProcessId last_pid_ = 100;
  std::map<Rank, std::string> tails_;
  std::set<std::uint32_t> workers_awaited_;
};

}  // namespace trun::sim
