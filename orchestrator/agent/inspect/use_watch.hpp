// Tells a waiting job when the use of a host changes.
#pragma once

#include "orchestrator/agent/inspect/host_claims.hpp"
#include "transport/io/command_stream.hpp"

namespace trun {

/// Hundreds of jobs may wait for one host, so each watches only what is next before it: the last
/// ticket ahead, or for the first in line the claims. It polls more rarely the further back it is.
class UseWatch {
 public:
  /// `gpu_tool` is absent on a host without GPUs. `send` gets the use at once, and after each
  /// change.
  UseWatch(EventLoop& loop, Waiter waiter, std::optional<Command> gpu_tool,
           std::vector<GpuProgram> programs, std::function<void(HostUse)> send);

  void update(Waiter waiter);

 private:
  struct Watched {
    Descriptor socket;
    std::optional<Watcher> watcher{};
  };

  void look();
  /// Leaves out the job's own ticket, and those behind it.
  [[nodiscard]] ClaimListing list_ahead() const;
  void report(ClaimListing listing);
  void watch(const std::set<std::string>& names);
  void look_after(Duration delay);

  EventLoop& loop_;
  Waiter waiter_;
  std::optional<Command> gpu_tool_;
  std::vector<GpuProgram> programs_;
  std::function<void(HostUse)> send_;
  std::string last_sent_;
  std::map<std::string, Watched> watched_;
  std::unique_ptr<Capture> query_;
  Duration query_time_{};
  bool is_asking_ = false;
  bool has_hung_ = false;
  Timer timer_{loop_};
};

}  // namespace trun
