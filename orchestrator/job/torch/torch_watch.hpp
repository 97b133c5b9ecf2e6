// Watches the ranks' PyTorch collectives for hangs and stragglers.
#pragma once

#include "orchestrator/job/context.hpp"
#include "orchestrator/job/torch/meetings.hpp"
#include "orchestrator/job/torch/torch_waits.hpp"

namespace trun {

/// Asks the hosts once a second, from the moment that one of their ranks imports PyTorch.
class TorchWatch {
 public:
  /// `context` and `plan` must outlive this.
  TorchWatch(Context& context, const Plan& plan) : context_(context), plan_(plan) {}

  void add_host(HostIndex host);
  void remove_host(HostIndex host);
  /// Returns whether a collective has finished. The ranks must be the host's. Throws ProtocolError.
  [[nodiscard]] bool receive(HostIndex host, TorchStates states);
  void receive(HostIndex host, const GpuHealth& health);
  void tick();

  [[nodiscard]] std::optional<WaitingStatus> waiting() const;
  /// Returns a wait for some rank that was seen a moment ago, even if it has ended since.
  [[nodiscard]] std::optional<TorchWait> recent_wait() const;

 private:
  struct World {
    std::vector<Rank> ranks;  ///< The index is the rank's number in the world.
    Stragglers stragglers;
  };
  struct Warning {
    Straggler straggler;
    Instant due;
  };

  [[nodiscard]] TorchView::GroupId id_of(Rank reporter, const TorchGroup& group);
  void take(TorchState state);
  void judge_waits();
  void judge_speeds();
  void warn(const std::vector<Gpu>& gpus);

  Context& context_;
  const Plan& plan_;
  std::set<HostIndex> hosts_;
  std::set<HostIndex> awaited_;
  AskTorch question_;
  Instant asked_at_;
  TorchView view_;
  std::map<std::tuple<std::uint32_t, std::string, std::vector<std::uint32_t>>, TorchView::GroupId>
      ids_;
  std::vector<RankClock> clocks_;
  std::vector<std::uint64_t> finished_;
  std::deque<World> worlds_;
  std::optional<TorchWait> wait_;
  Instant wait_seen_at_;
  bool is_waiting_ = false;
  bool needs_groups_ = false;
  std::set<Rank> warned_of_;
  std::optional<Warning> warning_;  ///< This waits for the health of the straggler's GPUs.
};

}  // namespace trun
