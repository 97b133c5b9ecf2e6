// The part of an attempt in which its ranks run.
#pragma once

#include <map>
#include <set>

#include "orchestrator/job/blame.hpp"
#include "orchestrator/job/gpu_findings.hpp"
#include "orchestrator/job/hang_watch.hpp"
#include "orchestrator/job/host_losses.hpp"
#include "orchestrator/job/pool.hpp"
#include "orchestrator/job/torch/torch_watch.hpp"
#include "orchestrator/job/worlds.hpp"

namespace trun {

/// One attempt, from the start of its ranks until every host is clean or given up.
class Run {
 public:
  /// `context` must outlive this. With `may_restart`, a failure leaves the job `restarting`.
  Run(Context& context, Plan plan, const std::vector<std::uint16_t>& master_ports,
      bool may_restart);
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
  [[nodiscard]] bool is_busy(HostIndex host) const {
    return host < busy_by_host_.size() && busy_by_host_[host];
  }

  [[nodiscard]] bool has_started() const { return starting_.empty(); }
  [[nodiscard]] bool is_stopping() const { return stop_began_.has_value(); }
  [[nodiscard]] bool is_over() const { return is_stopping() && busy_.empty(); }
  [[nodiscard]] std::vector<Rank> ranks_running() const;
  [[nodiscard]] std::string progress() const {
    return pool_ && !is_stopping() ? pool_->progress() : "";
  }
  [[nodiscard]] bool has_failure() const { return blame_.has_failure(); }
  [[nodiscard]] bool have_all_exited_well() const;
  /// The attempt must have a failure.
  [[nodiscard]] std::string culprit_stderr() const { return blame_.culprit_stderr(); }
  /// Once every rank has called `trun checkpoint`, this returns what lets them go on.
  [[nodiscard]] Actions take_release_after_save() { return worlds_.take_release_after_save(); }
  /// Returns the verdict, or nothing after a success. The attempt must be over.
  [[nodiscard]] std::optional<Failure> conclude();

  /// Returns the hosts on which SIGKILL has failed to end a process.
  [[nodiscard]] const std::set<HostIndex>& hosts_with_survivors() const {
    return hosts_with_survivors_;
  }

  void check_invariants() const;

 private:
  void on_started(HostIndex host, const Started& started);
  void stop_awaiting_start(HostIndex host);
  void on_exit(const RankExited& exited);
  [[nodiscard]] bool shows_prompt() const;
  void on_abort(HostIndex host, const RankAborted& aborted);
  void on_usage(HostIndex host, const Usage& usage);
  void on_torch_states(HostIndex host, TorchStates states);
  void stop_if_certain();
  void on_output(HostIndex host, Output output);
  void on_finished(HostIndex host, const Finished& finished);
  void check_rank(HostIndex host, Rank rank) const { trun::check_rank(plan_, host, rank); }
  /// Returns whether the exit needs no more judging.
  bool on_service_exit(const RankExited& exited);
  /// Throws ProtocolError unless the job is a pool.
  Pool& pool();
  /// Throws ProtocolError unless the job is a pool whose driver is on this host.
  Pool& pool_driven_from(HostIndex host);
  /// Tells whether the attempt fails without the rank.
  [[nodiscard]] bool is_needed(Rank rank) const {
    return plan_.role_of(rank).on_exit != OnExit::respawn;
  }
  [[nodiscard]] bool is_awaited(Rank rank) const {
    return is_needed(rank) && plan_.role_of(rank).on_exit != OnExit::service;
  }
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
  std::set<std::string> warnings_told_;
  std::set<HostIndex> busy_;
  std::vector<bool> busy_by_host_;  ///< This mirrors `busy_`, for a quick test.
  HostLosses losses_{context_, plan_};
  Worlds worlds_;
  TorchWatch torch_{context_, plan_};
  Blame blame_{plan_};
  GpuFindings gpu_findings_{plan_};
  std::set<HostIndex> hosts_with_survivors_;
  std::optional<Pool> pool_;
  HangWatch hangs_{context_, plan_, busy_};
  std::set<HostIndex> starting_;
  std::size_t ranks_left_ = 0;
  Instant stop_due_ = Instant::max();
  std::optional<Instant> stop_began_;
  Instant kill_at_ = Instant::max();
  bool slow_stop_noted_ = false;
  Instant last_warning_;
};

}  // namespace trun
