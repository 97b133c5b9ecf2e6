#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "transport/agent_messages.hpp"
#include "transport/command_stream.hpp"

namespace trun {

/// Tells the launcher what the ranks use, for `trun status`. A rank counts with its whole session.
class UsageMeter {
 public:
  /// `start` and `running` must outlive this.
  UsageMeter(EventLoop& loop, const Start& start, const std::map<Rank, pid_t>& running,
             std::optional<Command> nvidia_smi, std::function<void(Usage)> send);

 private:
  struct GpuUse {
    std::optional<std::uint64_t> percent;
    std::optional<std::uint64_t> mebibytes;
  };

  void measure();
  [[nodiscard]] std::map<Rank, RankUsage> measure_processes();
  void add_gpus(RankUsage& usage) const;
  void ask_gpus();

  EventLoop& loop_;
  const Start& start_;
  const std::map<Rank, pid_t>& running_;
  std::optional<Command> nvidia_smi_;
  std::function<void(Usage)> send_;
  Timer timer_;
  Instant measured_ = Clock::now();
  std::map<std::uint64_t, std::uint64_t> ticks_by_pid_;
  std::set<std::uint64_t> strangers_;  ///< Processes of no rank, which need not be read again.
  std::map<std::uint64_t, GpuUse> gpus_;
  Timer gpu_timer_;
  std::unique_ptr<Capture> gpu_query_;
};

}  // namespace trun
