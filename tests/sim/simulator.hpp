// Runs the real Job, HostMachine and KeeperMachine on simulated hosts and links.
#pragma once

#include "orchestrator/job/job.hpp"
#include "tests/sim/simulated_agent.hpp"

namespace trun::sim {

/// Plays the launcher's part, and holds the hosts. Equal seeds give equal runs.
class Simulator {
 public:
  struct Machine {
    std::deque<SimulatedAgent> agents;  ///< There is one for each connection that was ever made.
    std::deque<Socket> sockets;         ///< These are the launcher's ends.
    std::uint64_t serial = 0;           ///< Each connect and disconnect adds 1.
    bool is_connected = false;
    Instant cut_until;
  };

  /// Both arguments must outlive this.
  Simulator(World& world, const JobSpec& spec);

  /// Runs until the job has ended and the hosts have had time to clean up.
  void run();
  void signal(int number);
  /// The launcher's clock stands still while it sleeps.
  void sleep(Duration time);

  [[nodiscard]] const Job& job() const { return job_; }
  /// Returns the real time spent in the job's machine and on encoding and decoding its messages,
  /// up to the first exit of a rank.
  [[nodiscard]] Clock::duration time_in_job() const { return time_in_job_; }

  Bottleneck to_hosts;
  Bottleneck to_launcher;
  std::vector<Machine> machines;
  Process launcher;
  /// These are called when an attempt's plan is final, and when all its ranks run.
  Deed on_planned = [] {};
  Deed on_running = [] {};
  /// Each attempt that has ended has an entry, which is empty for a success.
  std::vector<std::optional<Failure>> verdicts;
  std::vector<std::size_t> host_counts;  ///< Each attempt that has begun has an entry.
  std::size_t bytes_shown = 0;
  std::size_t payload_bytes_sent = 0;  ///< These are the results of collectives, for all hosts.

 private:
  /// Returns what `work` does, and counts its time for `time_in_job`.
  template <class Work>
  auto timed(const Work& work);
  void step(Event event);
  void tick();
  void perform(Action action);
  void connect(HostIndex host);
  void send(HostIndex host, const Encoded& message);
  void stop_clock_for(Duration time);

  World& world_;
  const JobSpec& spec_;
  Job job_;
  bool awaits_start_ = false;
  bool has_a_rank_exited_ = false;
  Duration time_left_out_{};
  Duration sleep_to_tell_{};
  Clock::duration time_in_job_{};
};

}  // namespace trun::sim
