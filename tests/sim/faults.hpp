// Injects faults into a simulated job, and judges its verdicts by them.
#pragma once

#include "tests/sim/simulator.hpp"

namespace trun::sim {

enum class Fault : std::uint8_t {
  // These must cost nothing.
  short_cut,
  short_freeze,
  slow_link,
  suspend,
  // These are a rank's fault.
  exit,
  slow_exit,
  kill,
  hang,
  // These are a host's fault.
  crash,
  long_cut,
  kill_agent,
  kill_keeper,
  freeze_agent,
  freeze_keeper,
  // These are the launch machine's.
  offline,
  sleep,
  freeze_launcher,
  interrupt,
};
inline constexpr std::size_t fault_count = static_cast<std::size_t>(Fault::interrupt) + 1;

class Faults {
 public:
  /// A fault that took effect.
  struct Injected {
    Fault fault;
    std::size_t attempt;
    Rank rank;
    std::string host;
  };

  /// All three arguments must outlive this.
  Faults(World& world, const JobSpec& spec, Simulator& simulator)
      : world_(world), spec_(spec), simulator_(simulator) {}

  /// Injects a random fault after `delay`, unless it cannot happen in the state of that moment.
  void inject_after(Duration delay);

  [[nodiscard]] const std::vector<Injected>& injected() const { return injected_; }
  /// Tells whether some fault accounts for the verdict of that attempt, and for whom it names.
  [[nodiscard]] bool explain(std::size_t attempt, const Failure& verdict) const;
  /// Tells whether the job could not have succeeded in that attempt.
  [[nodiscard]] bool doom(std::size_t attempt) const;

 private:
  bool strike_rank(Fault fault, Rank rank, SimulatedAgent& agent);
  bool strike_host(Fault fault, Simulator::Machine& machine);
  bool strike_trun(Fault fault, Simulator::Machine& machine);
  bool strike_launcher(Fault fault);
  [[nodiscard]] bool accounts_for(const Injected& injected, std::size_t attempt,
                                  const Failure& verdict) const;
  [[nodiscard]] std::set<std::string> hosts_struck(std::size_t attempt) const;
  [[nodiscard]] Duration long_time();
  /// Returns 0 if another short fault is too recent, because two of them add up to a long one.
  [[nodiscard]] Duration short_time();

  World& world_;
  const JobSpec& spec_;
  Simulator& simulator_;
  std::vector<Injected> injected_;
  std::set<const SimulatedAgent*> struck_;
  Instant calm_until_;
};

}  // namespace trun::sim
