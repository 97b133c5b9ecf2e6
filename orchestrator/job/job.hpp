#pragma once

#include <memory>
#include <set>

#include "orchestrator/job/connections.hpp"
#include "orchestrator/job/run.hpp"
#include "orchestrator/job/startup.hpp"

namespace trun {

/// Every decision about a job, without I/O: events and the time go in, actions come out.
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

  /// No host is left to hear from. The failure, if any, is the caller's to print.
  [[nodiscard]] bool finished() const { return has_ended(status().state); }
  [[nodiscard]] const JobStatus& status() const { return context_.status; }
  /// Grows whenever the status changes.
  [[nodiscard]] std::uint64_t revision() const { return context_.revision; }
  /// Every rank of an attempt has got a process.
  [[nodiscard]] bool has_started() const { return run_ && run_->has_started(); }
  /// One line for a terminal, or nothing.
  [[nodiscard]] std::string progress() const;
  /// The latest attempt's.
  [[nodiscard]] const Plan& plan() const { return run_ ? run_->plan() : startup_->plan(); }

 private:
  enum class Phase : std::uint8_t { starting, running, resting, ending };
  /// A host that is lost between the plan and the start calls for a new plan.
  static constexpr int plans_per_attempt_max = 5;

  void handle(event::Begin begin);
  void handle(event::Tick tick);
  void handle(event::Connected connected);
  void handle(const event::Disconnected& disconnected);
  void handle(event::Received received);
  void handle(event::Signalled signalled);
  void handle(const event::LauncherFailed& failed);
  void handle(event::StopAsked stop);
  void handle(event::StacksAsked stacks);

  void advance();
  void advance_startup();
  void start_ranks();
  void conclude_attempt();
  void plan_restart(const Failure& failure);
  void finish();

  void check_hosts();
  void check_timeout();
  void lose_host(HostIndex host, const std::string& reason);
  void pause(bool paused);
  /// Ends the job, with no further attempt.
  void abort(const Failure& cause, Duration grace);
  void end(std::optional<Failure> failure);
  void dismiss_hosts();
  [[nodiscard]] bool is_busy(HostIndex host) const { return run_ && run_->is_busy(host); }
  [[nodiscard]] bool may_restart() const;

  Context context_;
  const JobSpec& spec_ = context_.spec;
  JobStatus& status_ = context_.status;
  Connections connections_{context_};
  Phase phase_ = Phase::starting;
  History history_;
  std::unique_ptr<Startup> startup_;
  std::unique_ptr<Run> run_;
  std::optional<Failure> aborted_;
  std::set<HostIndex> leaving_;
  std::optional<std::set<HostIndex>> pausing_;  ///< Those that are yet to confirm.

  Instant began_;
  Instant last_tick_;
  Instant attempt_began_;
  Instant leases_end_;  ///< Until then, a lost host's ranks may be running.
  Instant restart_at_;
  Instant pause_due_;
  std::optional<Instant> dismissed_at_;
  Instant give_up_at_ = Instant::max();
  Duration back_off_{};
  bool slow_start_noted_ = false;
  bool cut_short_restart_ = false;
  int plans_left_ = plans_per_attempt_max;
};

}  // namespace trun
