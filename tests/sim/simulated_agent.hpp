// Drives the real HostMachine and CallQueue over a simulated connection and keeper.
#pragma once

#include <memory>

#include "orchestrator/agent/host_machine.hpp"
#include "orchestrator/agent/servers/call_queue.hpp"
#include "tests/sim/network.hpp"
#include "tests/sim/simulated_keeper.hpp"

namespace trun::sim {

class SimulatedAgent {
 public:
  /// One attempt's processes. They stay in memory until the simulation ends.
  struct Attempt {
    Attempt(SimulatedAgent& agent, const Start& start);

    bool is_open = true;
    CallQueue calls;
    SimulatedRanks ranks;
    SimulatedKeeper keeper;
  };

  SimulatedAgent(World& world, Bottleneck& way_out, const Instant& cut_until);

  void kill();

  [[nodiscard]] Process& process() { return process_; }
  [[nodiscard]] Socket& socket() { return socket_; }
  /// Returns null if the host has no ranks.
  [[nodiscard]] Attempt* attempt() const {
    return attempts_.empty() || !attempts_.back()->is_open ? nullptr : attempts_.back().get();
  }
  [[nodiscard]] bool has_left_anything() const;

 private:
  void step(HostEvent event);
  void perform(HostAction action);
  void prepare(const ToAgent& message);
  void answer(const Survey& survey);
  void serve(const ToAgent& message);
  /// Runs the deed in the agent, unless the attempt has been closed by then.
  void during(Attempt& attempt, const Deed& deed);
  void send(const FromAgent& message) { socket_.send(encode_from_agent(message)); }

  World& world_;
  Process process_{world_};
  Socket socket_;
  HostMachine machine_{world_.now()};
  std::vector<std::unique_ptr<Attempt>> attempts_;
  HostIndex host_{};
  Instant replies_due_;
  bool has_files_ = false;
  std::uint64_t file_bytes_ = 0;
  bool has_launcher_ = true;
  bool is_exiting_ = false;
};

}  // namespace trun::sim
