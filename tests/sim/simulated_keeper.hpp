// Drives the real KeeperMachine over simulated ranks.
#pragma once

#include "orchestrator/agent/host_events.hpp"
#include "orchestrator/agent/keeper/keeper_machine.hpp"
#include "tests/sim/simulated_ranks.hpp"

namespace trun::sim {

class SimulatedKeeper {
 public:
  /// `tell_agent` gets Reported and KeeperExited.
  SimulatedKeeper(World& world, const Start& start, SimulatedRanks& ranks,
                  std::function<void(HostEvent)> tell_agent, Deed kill_agent);

  /// The event reaches the machine a moment later, in order, and a Tick follows it.
  void post(KeeperEvent event);
  /// The ranks die with their keeper.
  void kill();

  [[nodiscard]] Process& process() { return process_; }

 private:
  void step(const KeeperEvent& event);
  void tick();
  void reap();
  void perform(const KeeperAction& action);

  World& world_;
  SimulatedRanks& ranks_;
  std::function<void(HostEvent)> tell_agent_;
  Deed kill_agent_;
  Process process_{world_};
  KeeperTask task_;
  KeeperMachine machine_{task_};
  std::deque<KeeperEvent> orders_;
  std::deque<KeeperEvent> exits_;
};

}  // namespace trun::sim
