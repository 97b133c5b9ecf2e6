#pragma once

#include <map>
#include <set>

#include "orchestrator/job/blame.hpp"
#include "orchestrator/job/hang_watch.hpp"
#include "orchestrator/job/pool.hpp"
#include "orchestrator/job/store_watch.hpp"

namespace trun {

/// One attempt, from the start of its ranks until every host is clean or given up.
class Run {
 public:
  /// `context` must outlive this. With `may_restart`, a failure leaves the job `restarting`.
  Run(Context& context, Plan plan, std::uint16_t master_port, bool may_restart);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// Throws ProtocolError.
  void receive(HostIndex host, FromAgent message);
  /// The host can no longer be relied on, though it may yet send Finished.
  void lose_host(HostIndex host, const std::string& reason);
  /// Nothing more will come from the host.
  void end_host(HostIndex host);
  void tick(const event::Tick& tick);

  /// `cause` is the verdict, unless something has failed already.
  void stop(const Failure& cause, Duration grace);
  void kill();
  void ask_stacks();

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] bool is_busy(HostIndex host) const { return busy_by_host_[host]; }

  [[nodiscard]] bool has_started() const { return hosts_starting_ == 0; }
  [[nodiscard]] bool is_stopping() const { return stop_began_.has_value(); }
  [[nodiscard]] bool is_over() const { return is_stopping() && busy_.empty(); }
  [[nodiscard]] std::vector<Rank> ranks_running() const;
  [[nodiscard]] std::string progress() const {
    return pool_ && !is_stopping() ? pool_->progress() : "";
  }
  /// Once it is over: nothing if it succeeded.
  [[nodiscard]] std::optional<Failure> conclude();

 private:
  void on_started(HostIndex host, const Started& started);
  void on_exit(const RankExited& exited);
  void on_abort(HostIndex host, const RankAborted& aborted);
  void on_usage(HostIndex host, const Usage& usage);
  void stop_if_certain();
  void on_output(HostIndex host, Output output);
  void on_finished(HostIndex host, const Finished& finished);
  void check_rank(HostIndex host, Rank rank) const;
  void arrive(HostIndex host, Arrivals batch);
  /// Throws ProtocolError unless the job is a pool, and has this rank on this host.
  Pool& pool_for(HostIndex host, Rank rank);
  void collect_stacks();
  void publish_waiting();
  void warn_of_long_wait();
  void begin_stop(Duration grace);
  void send_stop(Duration grace);
  void note_slow_stop();

  Context& context_;
  JobStatus& status_;
  Plan plan_;
  bool may_restart_;
  std::map<HostIndex, const Node*> nodes_;
  std::set<HostIndex> busy_;
  std::vector<bool> busy_by_host_;  ///< The same, for the test that every message needs.
  std::set<HostIndex> lost_;
  Collectives collectives_;
  StoreWatch store_;
  Blame blame_{plan_};
  std::optional<Pool> pool_;
  HangWatch hangs_{context_, plan_, busy_};
  std::size_t hosts_starting_;
  std::size_t ranks_left_;
  Instant stop_due_ = Instant::max();
  std::optional<Instant> stop_began_;
  Instant kill_at_ = Instant::max();
  bool slow_stop_noted_ = false;
  Instant last_warning_;
};

}  // namespace trun
