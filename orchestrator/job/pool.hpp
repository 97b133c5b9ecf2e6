#pragma once

#include <deque>
#include <set>

#include "orchestrator/job/context.hpp"

namespace trun {

/// "120 of 400 done, 2 failed, 8 running".
[[nodiscard]] std::string describe(const PoolCounts& counts);

/// The launcher's part in a pool: it replaces workers that end, and keeps the driver informed.
class Pool {
 public:
  /// Both must outlive this.
  Pool(Context& context, const Plan& plan);

  void obey(const PoolOrder& order);
  /// True if tasks have finished since the last counts.
  bool count(const PoolCounts& counts);
  void on_exit(const RankExited& exited);
  void on_respawn(const Respawned& news);
  void lose(const Node& node, const std::string& reason);

  /// A bar with the rate and the time that is left.
  [[nodiscard]] std::string progress() const;

 private:
  struct Worker {
    PoolWorker news;
    bool ready = false;
    bool killed = false;  ///< At the driver's order.
    int false_starts = 0;
  };
  struct Sample {
    Instant when;
    std::uint64_t finished;
  };

  void tell_driver(std::vector<PoolWorker> news);
  [[nodiscard]] std::string describe_end(const Worker& worker, const RankExited& exited) const;

  Context& context_;
  const Plan& plan_;
  std::vector<Worker> workers_;
  bool watched_ = false;
  std::deque<Sample> samples_;
  std::set<std::string> start_failures_told_;
};

}  // namespace trun
