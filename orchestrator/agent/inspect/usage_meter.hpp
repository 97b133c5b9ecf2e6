// Measures the CPU, memory and GPU use of a host's ranks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "gpu/nvidia_smi.hpp"
#include "transport/io/command_stream.hpp"
#include "transport/protocol/agent/inspect.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {

/// Tells the launcher what the ranks use, for `trun status`. A rank's figures include every process
/// in its session.
class UsageMeter {
 public:
  /// `start` and `running` must outlive this. `gpu_tool` is nvidia-smi, if the host has it.
  UsageMeter(EventLoop& loop, const Start& start, const std::map<Rank, pid_t>& running,
             std::optional<Command> gpu_tool, std::function<void(Usage)> send);

 private:
  void measure();
  [[nodiscard]] std::map<Rank, RankUsage> measure_processes();
  void add_gpus(RankUsage& usage) const;
  void ask_gpus();
  void take_loads(const Capture::Result& result);

  EventLoop& loop_;
  const Start& start_;
  const std::map<Rank, pid_t>& running_;
  std::optional<Command> gpu_tool_;
  std::function<void(Usage)> send_;
  Timer timer_;
  Instant measured_ = Clock::now();
  std::map<pid_t, std::uint64_t> ticks_by_pid_;
  std::set<pid_t> unrelated_;  ///< These processes belong to no rank, and are not read again.
  std::map<std::uint64_t, nvidia_smi::Load> gpus_;
  bool has_warned_ = false;
  Timer gpu_timer_;
  std::unique_ptr<Capture> gpu_query_;
};

}  // namespace trun
