#pragma once

#include <array>
#include <functional>
#include <memory>

#include "orchestrator/job/job.hpp"
#include "tests/sim/simulated_host.hpp"

namespace trun::sim {

/// Runs the real Job against simulated hosts and links. Equal seeds give equal runs.
class Simulator {
 public:
  /// What was done to an attempt, and what the job made of it.
  struct Attempt {
    Fault fault = Fault::none;
    Rank rank = 0;
    std::string host{};
    std::optional<Failure> verdict{};
  };

  /// Both must outlive this.
  Simulator(World& world, const JobSpec& spec);

  /// One in each of the first attempts, once all its ranks run.
  std::vector<Fault> faults;
  /// Further faults at any moment, after which no verdict can be foretold.
  void scatter(std::size_t count);
  void run();

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const std::vector<Attempt>& attempts() const { return attempts_; }
  /// Real time, up to the first exit of a rank.
  [[nodiscard]] Clock::duration time_in_job() const { return time_in_job_; }

 private:
  struct Machine {
    std::shared_ptr<SimulatedAgent> agent;
    std::vector<std::weak_ptr<SimulatedAgent>> all_agents;
    std::uint64_t connection = 0;
    Instant cut_until;
    std::array<Instant, 2> last_delivery{};  ///< Each direction keeps its order.
  };

  void step(Event event);
  void perform(Action action);
  void connect(HostIndex host);
  void carry(HostIndex host, bool to_launcher, std::function<void()> deliver);
  void tick();
  void inject(Fault fault, Rank rank, HostIndex host);
  void on_agent(HostIndex host, const std::function<void(SimulatedAgent&)>& action);

  World& world_;
  const JobSpec& spec_;
  Job job_;
  std::vector<Machine> machines_;
  std::vector<Attempt> attempts_;
  bool injected_ = false;
  bool a_rank_has_exited_ = false;
  Instant suspended_until_;
  Duration time_suspended_{};
  Clock::duration time_in_job_{};
};

}  // namespace trun::sim
