// The I/O of one attempt on a host.
#pragma once

#include "base/oom_watch.hpp"
#include "orchestrator/agent/inspect/gpu_host.hpp"
#include "orchestrator/agent/inspect/hook_port.hpp"
#include "orchestrator/agent/inspect/post_mortem.hpp"
#include "orchestrator/agent/inspect/stack_reader.hpp"
#include "orchestrator/agent/inspect/usage_meter.hpp"
#include "orchestrator/agent/keeper_process.hpp"
#include "orchestrator/agent/preparation.hpp"
#include "orchestrator/agent/ranks/rank_streams.hpp"
#include "orchestrator/agent/ranks/scratch.hpp"
#include "orchestrator/agent/world_ports.hpp"

namespace trun {

/// Holds the keeper of a host's ranks, their streams and the ports that they call. HostMachine
/// decides what happens to them.
class RankGroup {
 public:
  /// Starts the keeper, whose events go to `on_event`. Throws Error if that cannot be done.
  RankGroup(EventLoop& loop, const Preparation& preparation, Start start, SendToLauncher send,
            KeeperProcess::OnEvent on_event);
  RankGroup(const RankGroup&) = delete;
  RankGroup& operator=(const RankGroup&) = delete;

  /// Each of these performs one of the host_actions.
  void serve(ToAgent message);
  void order_keeper(const KeeperOrder& order);
  void report_exit(RankExited exited);
  void kill_descendants() { keeper_->kill_descendants(); }
  /// `done` runs later, from the loop.
  void check_gpus(std::function<void(GpuTroubles)> done);
  void drop_output();
  void close();

 private:
  void open_worlds();
  void warn_of_absent_store(const std::string& store);
  void report_abort(RankAborted aborted);
  /// Throws ProtocolError if the host has no rank of that role.
  [[nodiscard]] WorldPorts& world_of(std::uint32_t role);
  /// Throws Error if the role's program cannot be found.
  [[nodiscard]] KeeperRole keeper_role(std::uint32_t index);
  /// The rank's ends of its streams are added to `descriptors`.
  [[nodiscard]] KeeperRank keeper_rank(Rank rank, std::vector<Descriptor>& descriptors);
  [[nodiscard]] std::string error_file(Rank rank) const;
  void note_processes(const HostEvent& event);
  void read_stacks();
  void report_gpu_health();
  void fit_threads_to_cpus(KeeperTask& task) const;

  EventLoop& loop_;
  const Preparation& preparation_;
  Start start_;
  std::string token_;  ///< This admits the ranks of this attempt alone.
  SendToLauncher send_;
  std::optional<Scratch> scratch_;
  OutputReader output_;
  std::optional<InputWriter> input_;
  std::map<std::uint32_t, WorldPorts> worlds_;
  std::map<Rank, pid_t> running_;
  std::set<Rank> aborted_;
  std::optional<HookPort> hooks_;
  OomWatch oom_;
  std::optional<KernelLog> kernel_log_;
  std::optional<GpuSurvey> gpu_survey_;
  std::optional<GpuSurvey> health_survey_;
  std::optional<UsageMeter> meter_;
  std::unique_ptr<StackReader> stack_reader_;
  std::unique_ptr<KeeperProcess> keeper_;
};

}  // namespace trun
