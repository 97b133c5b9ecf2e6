// The launcher's part in a pool. It supervises the role whose ranks are started again.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "orchestrator/job/context.hpp"

namespace trun {

/// Returns a text like "120 of 400 done, 2 failed, 8 running".
[[nodiscard]] std::string describe(const PoolCounts& counts);

/// Replaces workers that end, and keeps the driver informed.
class Pool {
 public:
  /// Both arguments must outlive this.
  Pool(Context& context, const Plan& plan);

  [[nodiscard]] HostIndex driver_host() const { return driver_host_; }

  void obey(const PoolOrder& order);
  /// Takes the driver's latest counts, and tells whether tasks have finished since the last ones.
  bool count(const PoolCounts& counts);
  void on_exit(const RankExited& exited);
  /// Throws ProtocolError if no Respawn asked for it.
  void on_respawn(const Respawned& news);
  /// Starts the replacements that have waited long enough.
  void tick();
  /// Gives up the workers of a node that has no other ranks.
  void lose(const Node& node, const std::string& reason);

  /// Returns a progress bar, with the rate and the time that is left.
  [[nodiscard]] std::string progress() const;

 private:
  struct Worker {
    Rank rank;
    PoolWorker news;
    bool ready = false;
    bool killed = false;   ///< The driver has ordered it killed.
    int false_starts = 0;  ///< It has ended this many times in a row before it was ready.
    Instant started{};
    std::uint64_t finished_at_start = 0;  ///< The pool had then finished this many tasks.
    bool has_worked = false;
    int early_deaths = 0;  ///< It has died this many times in a row, soon and to no use.
  };
  struct Sample {
    Instant when;
    std::uint64_t finished;
  };

  [[nodiscard]] Worker& worker_of(Rank rank) { return workers_[plan_.ranks[rank].index_in_role]; }
  /// Returns how long the replacement of a worker that has just ended must wait.
  [[nodiscard]] Duration back_off(Worker& worker, const RankExited& exited) const;
  void respawn(Worker& worker);
  void tell_driver(std::vector<PoolWorker> news);
  [[nodiscard]] std::string describe_end(const Worker& worker, const RankExited& exited) const;

  Context& context_;
  const Plan& plan_;
  HostIndex driver_host_{};
  std::vector<Worker> workers_;
  bool watched_ = false;  ///< The driver has asked for PoolNews.
  std::multimap<Instant, Rank> respawns_due_;
  std::deque<Sample> samples_;
  std::set<std::string> start_failures_told_;
};

}  // namespace trun
