#include "orchestrator/job/job.hpp"

#include <algorithm>
#include <csignal>
#include <variant>

#include "transport/text.hpp"
#include "transport/wait_status.hpp"

namespace trun {
namespace {

// A start that takes longer than this says what it waits for.
constexpr Duration slow_start = 2s;
// An agent that has finished is given this long to exit, so that it is gone when trun is.
constexpr Duration exit_wait = 1s;
// After a second Ctrl-C or a Ctrl-Z, hosts that stay silent this long are left to their leases.
constexpr Duration urgent_wait = 2s;
// A longer gap between ticks means that the launcher was not running, and could hear no host.
constexpr Duration tick_gap_max = 1s;
// For SIGKILL to take effect on a host whose lease has ended.
constexpr Duration kill_margin = 500ms;
// The pause before a restart doubles with each attempt in a row that is shorter than the longest.
constexpr Duration first_back_off = 250ms;
constexpr Duration longest_back_off = 10s;

}  // namespace

Job::Job(const JobSpec& spec)
    : context_{spec}, startup_(std::make_unique<Startup>(spec, History{}, Instant{})) {}

Actions Job::step(Event event, Instant now) {
  context_.now = now;
  if (finished()) return {};
  std::visit([this](auto& each) { handle(std::move(each)); }, event);
  if (!status_.suspended) advance();
  if (pausing_ && (pausing_->empty() || now >= pause_due_)) {
    pausing_.reset();
    context_.actions.emplace_back(action::Suspend{});
  }
  return std::exchange(context_.actions, {});
}

void Job::handle(event::Begin /*begin*/) {
  began_ = last_tick_ = context_.now;
  ++context_.revision;
}

void Job::handle(event::Tick tick) {
  if (status_.suspended) return;
  check_hosts();
  check_timeout();
  if (phase_ == Phase::running) run_->tick(tick);
  if (!run_ && phase_ == Phase::starting && context_.now - began_ >= slow_start &&
      !std::exchange(slow_start_noted_, true)) {
    context_.say(Tone::note, "still " + startup_->describe_wait());
  }
}

void Job::handle(event::Connected connected) {
  if (!connections_.accept(connected.host)) return;
  context_.send({connected.host}, startup_->survey_for(connected.host));
  if (status_.suspended) context_.send({connected.host}, Pause{true});
}

void Job::handle(const event::Disconnected& disconnected) {
  if (!connections_.is_closed(disconnected.host)) lose_host(disconnected.host, disconnected.reason);
}

void Job::handle(event::Received received) {
  const HostIndex host = received.host;
  if (!connections_.is_open(host)) return;
  connections_.hear(host);
  const bool starting = phase_ == Phase::starting;
  std::visit(Overloaded{
                 [&](Heartbeat& beat) { context_.send({host}, beat); },
                 [&](Pause&) {
                   if (pausing_) pausing_->erase(host);
                 },
                 [&](Leaving& leaving) {
                   leaving_.insert(host);
                   if (is_busy(host)) run_->lose_host(host, printable(leaving.reason));
                   if (!is_busy(host)) lose_host(host, printable(leaving.reason));
                 },
                 [&](auto& message) {
                   if (is_busy(host)) {
                     run_->receive(host, std::move(message));
                     if (!is_busy(host) && leaving_.contains(host)) lose_host(host, "");
                   } else if (starting) {
                     startup_->receive(host, std::move(message), context_.now, context_.actions);
                   }
                 },
             },
             received.message);
}

void Job::handle(event::Signalled signalled) {
  const int signal = signalled.signal;
  if (signal == SIGTSTP || signal == SIGCONT) {
    pause(signal == SIGTSTP);
  } else if (signal == SIGUSR1 || signal == SIGUSR2) {
    context_.send(connections_.open_hosts(), SendSignal{signal});
  } else if (signal == SIGPIPE) {
    abort({FailureKind::interrupted, exit_status::signal_base + signal,
           "stopped, because the reader of stdout has closed it"},
          spec_.timing.failure_grace);
  } else {
    // A closed terminal is no sign of impatience.
    const bool again = phase_ == Phase::running && run_->is_stopping() && signal != SIGHUP;
    abort({FailureKind::interrupted, exit_status::signal_base + signal,
           signal == SIGINT ? "interrupted (SIGINT)" : "stopped by " + signal_name(signal)},
          spec_.timing.interrupt_grace);
    if (!again) return;
    run_->kill();
    give_up_at_ = std::min(give_up_at_, context_.now + urgent_wait);
  }
}

void Job::handle(const event::LauncherFailed& failed) {
  abort({FailureKind::host, exit_status::host, failed.reason}, spec_.timing.failure_grace);
}

void Job::handle(event::StopAsked /*stop*/) {
  abort({FailureKind::interrupted, exit_status::signal_base + SIGTERM, "stopped by trun stop"},
        spec_.timing.interrupt_grace);
}

void Job::handle(event::StacksAsked /*stacks*/) {
  if (phase_ == Phase::running) {
    run_->ask_stacks();
  } else {
    context_.actions.emplace_back(action::ShowStacks{"No rank is running at the moment.\n"});
  }
}

void Job::advance() {
  if (phase_ == Phase::running && run_->is_stopping() && status_.state == State::stopping)
    dismiss_hosts();
  if (phase_ == Phase::running && run_->is_over()) conclude_attempt();
  if (phase_ == Phase::resting && context_.now >= restart_at_) {
    startup_ = std::make_unique<Startup>(spec_, history_, context_.now);
    phase_ = Phase::starting;
  }
  if (phase_ == Phase::starting) advance_startup();
  if (phase_ == Phase::ending && connections_.all_closed()) finish();
}

void Job::advance_startup() {
  startup_->advance(context_.now, context_.actions);
  for (const HostIndex host : startup_->take_hosts_to_ask()) {
    if (connections_.is_open(host)) context_.send({host}, startup_->survey_for(host));
    connections_.dial(host);
  }
  if (!startup_->done()) return;
  history_ = startup_->history();
  std::optional<Failure> failure = startup_->failure();
  if (startup_->worth_repeating() && --plans_left_ > 0) {
    phase_ = Phase::resting;
  } else if (failure && status_.failure) {
    failure->reason = formatted("{}\nthe job cannot restart; {}",
                                first_line(status_.failure->reason), failure->reason);
    end(std::move(failure));
  } else if (failure || spec_.dry_run) {
    end(std::move(failure));
  } else {
    start_ranks();
  }
}

void Job::start_ranks() {
  phase_ = Phase::running;
  attempt_began_ = context_.now;
  plans_left_ = plans_per_attempt_max;
  status_.attempt = history_.attempt;
  status_.restarted_after = std::exchange(status_.failure, std::nullopt);
  if (const Node& first = startup_->plan().nodes.front();
      run_ && plan().nodes.front().host != first.host) {
    context_.say(Tone::warning,
                 formatted("rank 0 moves from {} to {}, without the files that it saved there",
                           plan().nodes.front().name, first.name));
  }
  run_ = std::make_unique<Run>(context_, startup_->plan(), startup_->master_port(), may_restart());
  context_.actions.emplace_back(action::OpenStreams{});
  for (auto& [host, start] : startup_->start_messages()) context_.send({host}, std::move(start));
  for (const HostIndex host : connections_.open_hosts()) {
    if (!is_busy(host) && !history_.absent.contains(host)) connections_.close(host);
  }
}

std::string Job::progress() const {
  if (phase_ == Phase::starting) return startup_->describe_wait();
  return phase_ == Phase::running ? run_->progress() : "";
}

bool Job::may_restart() const { return !aborted_ && status_.attempt < spec_.restarts.most; }

void Job::conclude_attempt() {
  std::optional<Failure> failure = run_->conclude();
  const auto code = static_cast<std::size_t>(failure ? failure->exit_code : 0);
  const std::vector<bool>& final_codes = spec_.restarts.final_codes;
  const bool is_final = !failure || (failure->kind == FailureKind::rank &&
                                     code < final_codes.size() && final_codes[code]);
  if (!is_final && may_restart()) {
    plan_restart(*failure);
  } else if (!is_final && cut_short_restart_) {
    context_.say(Tone::error, failure->reason);
    end(aborted_);
  } else {
    end(std::move(failure));
  }
}

void Job::plan_restart(const Failure& failure) {
  const Instant now = context_.now;
  if (now - attempt_began_ >= longest_back_off) back_off_ = 0ms;
  restart_at_ = std::max(now + back_off_, leases_end_);
  std::string when = restart_at_ > now ? " in " + format_duration(elapsed(now, restart_at_)) : "";
  if (leases_end_ > now + back_off_) when += ", when a lost host must have ended its ranks";
  back_off_ = std::clamp(back_off_ * 2, first_back_off, longest_back_off);

  phase_ = Phase::resting;
  status_.failure = failure;
  ++context_.revision;
  ++history_.attempt;
  context_.actions.emplace_back(action::RecordAttempt{status_});
  context_.say(Tone::error, failure.reason);
  context_.say(Tone::warning, formatted("restarting{} (restart {} of {})", when, history_.attempt,
                                        spec_.restarts.most));
}

void Job::finish() {
  const std::optional<Failure>& failure = status_.failure;
  status_.exit_code = failure ? failure->exit_code : 0;
  status_.state = State::succeeded;
  if (failure)
    status_.state = failure->kind == FailureKind::interrupted ? State::stopped : State::failed;
  ++context_.revision;
}

void Job::check_hosts() {
  const Instant now = context_.now;
  if (const auto gap = now - std::exchange(last_tick_, now); gap > tick_gap_max)
    connections_.excuse(gap);
  for (const HostIndex host : connections_.open_hosts()) {
    const Instant heard = connections_.last_heard(host);
    if (now - heard >= spec_.timing.host_timeout) {
      lose_host(host, formatted("no answer for {} (--host-timeout)",
                                format_duration(spec_.timing.host_timeout)));
    } else if (now >= give_up_at_) {
      lose_host(host, "no answer to the order to kill");
    } else if (dismissed_at_ && !is_busy(host) &&
               now - std::max(heard, *dismissed_at_) >= exit_wait) {
      connections_.close(host);
    }
  }
}

void Job::check_timeout() {
  const Duration limit = spec_.timing.timeout;
  if (limit == 0ms || context_.now - began_ < limit || aborted_ || status_.state == State::stopping)
    return;
  std::string doing = "it was about to restart";
  if (phase_ == Phase::starting) doing = "trun was still " + startup_->describe_wait();
  if (phase_ == Phase::running && !run_->is_stopping())
    doing = plan().describe(run_->ranks_running()) + " had not finished";
  abort({FailureKind::timeout, exit_status::timeout,
         formatted("the job timed out after {} (--timeout); {}", format_duration(limit), doing)},
        spec_.timing.failure_grace);
}

void Job::lose_host(HostIndex host, const std::string& reason) {
  connections_.close(host);
  leaving_.erase(host);
  if (pausing_) pausing_->erase(host);
  if (phase_ == Phase::starting) startup_->host_failed(host, reason);
  if (!is_busy(host)) return;
  const Timing& timing = spec_.timing;
  leases_end_ = std::max(leases_end_, connections_.last_heard(host) + timing.host_timeout +
                                          timing.failure_grace + kill_margin);
  run_->lose_host(host, reason);
  run_->end_host(host);
}

void Job::pause(bool paused) {
  if (std::exchange(status_.suspended, paused) == paused) return;
  ++context_.revision;
  const std::vector<HostIndex> hosts = connections_.open_hosts();
  context_.send(hosts, Pause{paused});
  pausing_.reset();
  if (paused) pausing_.emplace(hosts.begin(), hosts.end());
  pause_due_ = context_.now + urgent_wait;
}

void Job::abort(const Failure& cause, Duration grace) {
  pause(false);
  if (aborted_ || phase_ == Phase::ending) return;
  aborted_ = cause;
  if (phase_ != Phase::running) {
    end(cause);
    return;
  }
  cut_short_restart_ = run_->is_stopping() && status_.state == State::restarting;
  if (!run_->is_stopping()) run_->stop(cause, grace);
  status_.state = State::stopping;
  ++context_.revision;
}

void Job::end(std::optional<Failure> failure) {
  phase_ = Phase::ending;
  status_.state = State::stopping;
  status_.failure = std::move(failure);
  ++context_.revision;
  dismiss_hosts();
}

void Job::dismiss_hosts() {
  if (dismissed_at_) return;
  dismissed_at_ = context_.now;
  connections_.close_dials();
  context_.send(connections_.open_hosts(), Dismiss{});
}

}  // namespace trun
