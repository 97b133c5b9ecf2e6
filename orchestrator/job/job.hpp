// The launcher's state machine.
#pragma once

#include <memory>
#include <set>

#include "orchestrator/job/checkpoints/checkpoints.hpp"
#include "orchestrator/job/connections.hpp"
#include "orchestrator/job/run.hpp"
#include "orchestrator/job/startup.hpp"

namespace trun {

/// Takes every decision about a job, without I/O: events and the time go in, actions come out.
/// Each attempt is a Startup and then a Run; this holds the hosts between them.
class Job {
 public:
  /// `spec` must outlive this. Throws UsageError for a request that cannot be met.
  explicit Job(const JobSpec& spec);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Throws ProtocolError for a message that no sound agent sends; its host is then to be reported
  /// as disconnected.
  [[nodiscard]] Actions step(Event event, Instant now);

  /// Tells whether no host is left to hear from. The failure, if any, is the caller's to print.
  [[nodiscard]] bool finished() const { return has_ended(status().state); }
  [[nodiscard]] const JobStatus& status() const { return context_.status; }
  /// The revision grows whenever the status changes.
  [[nodiscard]] std::uint64_t revision() const { return context_.revision; }
  /// Tells whether every rank of an attempt has got a process.
  [[nodiscard]] bool has_started() const { return run_ && run_->has_started(); }
  [[nodiscard]] bool is_idle_in_queue() const { return is<Queued>(); }
  /// Returns one line for a terminal, or nothing.
  [[nodiscard]] std::string progress() const;
  /// Returns the latest attempt's plan.
  [[nodiscard]] const Plan& plan() const { return run_ ? run_->plan() : startup_->plan(); }

  [[nodiscard]] const std::optional<Plan>& usual_plan() const { return history_.usual; }
  /// The host list must not grow while a plan is being made.
  [[nodiscard]] bool can_take_hosts() const { return !is<Starting>(); }

  void check_invariants() const;

 private:
  /// `startup_` is at work.
  struct Starting {};
  /// `queue_` is at work.
  struct Queued {
    Instant survey_at;
    Instant redial_at;
  };
  /// The plan is final, and `checkpoints_` gets its hosts' folders ready.
  struct Restoring {};
  /// The hosts are starting their voters.
  struct HandingOver {
    std::set<HostIndex> awaited;
  };
  /// `run_` is at work.
  struct Running {
    Instant began;
    bool is_restart_cancelled = false;  ///< The job was aborted after this attempt had failed.
  };
  /// The job waits between two plans.
  struct Resting {
    Instant until;
  };
  /// The result is known, and the agents are exiting.
  struct Ending {};
  using Phase = std::variant<Starting, Queued, Restoring, HandingOver, Running, Resting, Ending>;

  /// After Ctrl-Z, the launcher waits for the hosts to confirm before it suspends itself.
  struct Pausing {
    std::set<HostIndex> awaited;
    Instant due;
  };

  /// What the start has been waiting for lately.
  struct Wait {
    std::string text;
    Instant note_due;
  };

  /// A host that is lost between the plan and the start calls for a new plan.
  static constexpr int plans_per_attempt_max = 5;

  void handle(event::Begin begin);
  void handle(event::Tick tick);
  void handle(event::Slept slept);
  void handle(event::Connected connected);
  void handle(const event::Disconnected& disconnected);
  void handle(event::Received received);
  void handle(event::Signalled signalled);
  void handle(const event::LauncherFailed& failed);
  void handle(event::StopAsked stop);
  void handle(event::StacksAsked stacks);
  void handle(event::HostsAdded added);
  void handle(event::SilentHosts silent);

  void advance();
  void advance_startup();
  void begin_startup();
  /// Returns whether another plan is to try the hosts that this one has skipped.
  bool try_silent_hosts();
  void enter_queue(Blockage blockage);
  void advance_queue();
  /// The hosts have changed, so a waiting job needs a new plan.
  void survey_again();
  void check_wait();
  /// The job has all its claims.
  void leave_queue();
  void hand_over();
  void note_voter(HostIndex host, const std::optional<Error>& problem);
  void take_over(const Takeover& takeover);
  void advance_checkpoints();
  void begin_restore();
  void advance_restore();
  void fail_start(Failure failure);
  void start_ranks();
  void conclude_attempt();
  /// Tells whether restarts have stopped making progress.
  [[nodiscard]] bool is_going_in_circles(const Failure& failure);
  void plan_restart(const Failure& failure);
  void announce_restart(const Failure& failure, Instant due, const std::string& when);
  void finish();

  [[nodiscard]] std::string describe_wait() const;
  void note_slow_start();
  void notice_gap();
  void check_hosts();
  void check_timeout();
  void lose_host(HostIndex host, const std::string& reason);
  void pause(bool paused);
  /// Ends the job, with no further attempt.
  void abort(const Failure& cause, Duration grace);
  void end(std::optional<Failure> failure);
  void dismiss_hosts();
  [[nodiscard]] bool is_busy(HostIndex host) const { return run_ && run_->is_busy(host); }
  [[nodiscard]] bool is_saving() const { return checkpoints_ && !checkpoints_->is_settled(); }
  [[nodiscard]] bool may_restart() const;
  template <class Wanted>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Wanted>(phase_);
  }

  Context context_;
  const JobSpec& spec_ = context_.spec;
  JobStatus& status_ = context_.status;
  Connections connections_{context_};
  Phase phase_;
  History history_;
  std::unique_ptr<Startup> startup_;
  std::optional<Queue> queue_;
  std::unique_ptr<Run> run_;
  std::optional<Checkpoints> checkpoints_;
  std::string last_cause_;
  int failures_alike_ = 0;
  std::optional<Failure> aborted_;
  std::set<HostIndex> silent_;
  std::set<HostIndex> skipped_;  ///< The present plan does without these silent hosts.
  bool may_skip_silent_ = true;
  std::set<HostIndex> leaving_;
  std::map<HostIndex, Error> barred_;  ///< These hosts get no further attempt.
  std::optional<Pausing> pausing_;

  Instant began_;
  Instant last_step_;
  Instant leases_end_;  ///< Until then, a lost host's ranks may be running.
  std::optional<Instant> dismissed_at_;
  Instant give_up_at_ = Instant::max();
  Duration back_off_{};
  Wait wait_;
  Instant next_wait_note_;
  int plans_left_ = plans_per_attempt_max;
};

}  // namespace trun
