#include "orchestrator/job/job.hpp"

#include <algorithm>
#include <csignal>
#include <variant>

#include "base/text.hpp"
#include "base/wait_status.hpp"

namespace trun {
namespace {

// A start that waits this long for one thing says so, but not more often than the next.
constexpr Duration slow_start = 2s;
constexpr Duration wait_note_interval = 5s;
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
// A large model takes minutes to load, and only then shows that its checkpoint is torn.
constexpr Duration failing_at_once = 300s;

}  // namespace

Job::Job(const JobSpec& spec)
    : context_{spec}, startup_(std::make_unique<Startup>(spec, History{}, Instant{})) {
  if (!spec.checkpoints || spec.launch == Launch::handing_over) return;
  checkpoints_.emplace(context_);
  status_.checkpoint_folder = spec.checkpoints->folder;
}

Actions Job::step(Event event, Instant now) {
  context_.now = now;
  if (finished()) return {};
  if (!std::holds_alternative<event::Begin>(event)) notice_gap();
  std::visit([this](auto& each) { handle(std::move(each)); }, event);
  if (!status_.suspended) advance();
  if (pausing_ && (pausing_->awaited.empty() || now >= pausing_->due)) {
    pausing_.reset();
    context_.actions.emplace_back(action::Suspend{});
  }
  return std::exchange(context_.actions, {});
}

void Job::check_invariants() const {
  TRUN_ASSERT(!is<Running>() || run_);
  TRUN_ASSERT(!pausing_ || status_.suspended);
  TRUN_ASSERT(status_.attempt <= history_.attempt && history_.attempt <= spec_.restarts.most);
  TRUN_ASSERT(finished() == status_.exit_code.has_value());
  TRUN_ASSERT(!finished() || (is<Ending>() && connections_.all_closed()));
  TRUN_ASSERT(!aborted_ || is<Running>() || is<Ending>());
  // Ranks exist only while an attempt runs, and only on hosts that can be told to stop them.
  for (HostIndex host{}; host < spec_.host_list.hosts.size(); ++host) {
    TRUN_ASSERT(!is_busy(host) || (is<Running>() && connections_.is_open(host)));
  }
  if (is<Running>()) run_->check_invariants();
}

void Job::handle(event::Begin begin) {
  context_.began = begin.time;
  context_.calendar_offset = begin.time - context_.calendar_time();
  began_ = last_step_ = context_.now;
  ++context_.revision;
  silent_ = std::move(begin.silent_hosts);
  if (spec_.takeover) take_over(*spec_.takeover);
}

void Job::handle(event::Tick tick) {
  if (status_.suspended) return;
  check_hosts();
  check_timeout();
  check_wait();
  if (checkpoints_ && checkpoints_->holds_ranks()) tick.reader_is_behind = true;
  if (is<Running>()) run_->tick(tick);
  note_slow_start();
}

std::string Job::describe_wait() const {
  if (is<Starting>()) return startup_->describe_wait();
  const bool is_last_save = is<Running>() && run_->is_over() && is_saving();
  return is<Restoring>() || is_last_save ? checkpoints_->describe_wait() : "";
}

void Job::note_slow_start() {
  const std::string wait = describe_wait();
  if (wait != wait_.text) wait_ = {wait, std::max(context_.now + slow_start, next_wait_note_)};
  if (wait.empty() || context_.now < wait_.note_due) return;
  wait_.note_due = Instant::max();
  next_wait_note_ = context_.now + wait_note_interval;
  context_.say(Tone::note, "still " + wait);
}

void Job::handle(event::Slept slept) {
  if (slept.length >= spec_.timing.host_timeout * 2 / 3 && !status_.suspended) {
    context_.absence = {.ended = context_.now, .length = slept.length};
  }
}

void Job::notice_gap() {
  const Duration gap = elapsed(last_step_, context_.now);
  last_step_ = context_.now;
  if (gap <= tick_gap_max) return;
  connections_.excuse(gap);
  handle(event::Slept{gap});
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
  connections_.hear(host, received.message);
  if (checkpoints_ && checkpoints_->receive(host, received.message)) return;
  if (checkpoints_ && !spec_.dry_run && std::holds_alternative<Facts>(received.message)) {
    checkpoints_->greet_host(host);
  }
  if (std::holds_alternative<Facts>(received.message)) survey_again();
  const bool starting = is<Starting>();
  std::visit(Overloaded{
                 [](Heartbeat&) {},
                 [&](Terminated&) {
                   abort({FailureKind::interrupted, exit_status::signal_base + SIGTERM,
                          "stopped by SIGTERM from Slurm"},
                         spec_.timing.interrupt_grace);
                 },
                 [&](HostUse& use) {
                   if (is<Queued>()) queue_.value().receive(host, std::move(use));
                 },
                 [&](VoterStarted& started) { note_voter(host, started.problem); },
                 [&](Pause&) {
                   if (pausing_) pausing_->awaited.erase(host);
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
    const bool again = is<Running>() && run_->is_stopping() && signal != SIGHUP;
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
  if (is<Running>()) {
    run_->ask_stacks();
  } else {
    context_.actions.emplace_back(action::ShowStacks{"No rank is running at the moment.\n"});
  }
}

void Job::advance() {
  if (checkpoints_ && !is<Ending>()) advance_checkpoints();
  // A host that keeps checkpoints is needed until the last one is committed.
  if (is<Running>() && run_->is_stopping() && status_.state == State::stopping && !checkpoints_) {
    dismiss_hosts();
  }
  if (is<Running>() && run_->is_over() && !is_saving()) conclude_attempt();
  if (is<Resting>() && context_.now >= std::get<Resting>(phase_).until) begin_startup();
  if (is<Queued>()) advance_queue();
  if (is<Starting>()) advance_startup();
  if (is<Restoring>()) advance_restore();
  if (is<Ending>() && connections_.all_closed()) finish();
}

void Job::advance_startup() {
  startup_->advance(context_.now, context_.actions);
  for (const HostIndex host : startup_->take_hosts_to_ask()) {
    if (connections_.is_open(host)) context_.send({host}, startup_->survey_for(host));
    connections_.dial(host);
    if (checkpoints_) checkpoints_->expect_host(host);
  }
  if (!startup_->done()) return;
  history_ = startup_->history();
  status_.ticket = history_.ticket;
  std::optional<Failure> failure = startup_->failure();
  if (startup_->worth_repeating() && plans_left_ > 1) {
    --plans_left_;
    phase_ = Resting{context_.now};
  } else if (auto blockage = startup_->blockage()) {
    enter_queue(std::move(*blockage));
  } else if (startup_->is_refused() || (failure && try_silent_hosts())) {
    phase_ = Resting{context_.now};
  } else if (failure) {
    fail_start(std::move(*failure));
  } else if (spec_.dry_run) {
    end(std::nullopt);
  } else if (spec_.launch == Launch::handing_over) {
    hand_over();
  } else if (checkpoints_) {
    leave_queue();
    begin_restore();
  } else {
    leave_queue();
    start_ranks();
  }
}

void Job::fail_start(Failure failure) {
  if (status_.failure) {
    failure.reason = formatted("{}\nthe job cannot restart; {}",
                               first_line(status_.failure->reason), failure.reason);
  }
  end(std::move(failure));
}

void Job::start_ranks() {
  phase_ = Running{context_.now};
  plans_left_ = plans_per_attempt_max;
  may_skip_silent_ = true;
  std::map<std::uint32_t, std::string>& log_hosts = status_.log_hosts;
  if (!spec_.head.empty() && (log_hosts.empty() || log_hosts.rbegin()->second != spec_.head)) {
    log_hosts[history_.attempt] = spec_.head;
  }
  status_.attempt = history_.attempt;
  status_.verdict.reset();
  status_.restarted_after = std::exchange(status_.failure, std::nullopt);
  if (const Node& first = startup_->plan().nodes.front();
      run_ && !checkpoints_ && plan().nodes.front().host != first.host) {
    context_.say(Tone::warning, formatted("rank 0 moves from {} to {}, without the files that it "
                                          "saved there; --checkpoints takes them along",
                                          plan().nodes.front().name, first.name));
  }
  status_.folders = startup_->folders(status_.folders);
  run_ = std::make_unique<Run>(context_, startup_->plan(), startup_->master_ports(), may_restart());
  context_.actions.emplace_back(action::OpenStreams{});
  for (auto& [host, start] : startup_->start_messages()) context_.send({host}, std::move(start));
  if (checkpoints_) return;  // Spares may keep copies.
  for (const HostIndex host : connections_.open_hosts()) {
    if (!is_busy(host) && !history_.absent.contains(host)) connections_.close(host);
  }
}

std::string Job::progress() const {
  if (const auto& queue = status_.queue)
    return formatted("queued at place {}: {}", queue->position, queue->reason);
  return is<Running>() && !run_->is_over() ? run_->progress() : describe_wait();
}

bool Job::may_restart() const { return !aborted_ && status_.attempt < spec_.restarts.most; }

void Job::conclude_attempt() {
  std::optional<Failure> failure = run_->conclude();
  status_.verdict = failure;
  const auto code = static_cast<std::size_t>(failure ? failure->exit_code : 0);
  const std::vector<bool>& final_codes = spec_.restarts.final_codes;
  const bool is_final = !failure || (failure->kind == FailureKind::rank &&
                                     code < final_codes.size() && final_codes[code]);
  if (!is_final && may_restart() && is_going_in_circles(*failure)) {
    failure->reason += formatted(
        "\nthe job is not restarted, after {} such failures in a row and no new checkpoint in {}",
        failures_alike_, quote(status_.checkpoint_folder));
    end(std::move(failure));
  } else if (!is_final && may_restart()) {
    plan_restart(*failure);
  } else if (!is_final && std::get<Running>(phase_).is_restart_cancelled) {
    context_.say(Tone::error, failure->reason);
    end(aborted_);
  } else {
    end(std::move(failure));
  }
}

void Job::plan_restart(const Failure& failure) {
  const Instant now = context_.now;
  const Duration ran_for = elapsed(std::get<Running>(phase_).began, now);
  if (ran_for >= longest_back_off) back_off_ = 0ms;
  const Instant due = std::max(now + back_off_, leases_end_);
  std::string when = due > now ? " in " + format_duration(elapsed(now, due)) : "";
  if (leases_end_ > now + back_off_) when += ", when a lost host must have ended its ranks";
  back_off_ = std::clamp(back_off_ * 2, first_back_off, longest_back_off);

  // Such a process may hold a GPU, or still be at work.
  for (const HostIndex host : run_->hosts_with_survivors()) {
    barred_.emplace(host, Error(ErrorCode::system,
                                "a process of an earlier attempt has survived SIGKILL there"));
  }
  announce_restart(failure, due, when);
  if (checkpoints_ && failure.kind == FailureKind::rank && ran_for < failing_at_once) {
    checkpoints_->distrust_restored();
  }
}

void Job::announce_restart(const Failure& failure, Instant due, const std::string& when) {
  phase_ = Resting{due};
  status_.failure = failure;
  ++context_.revision;
  ++history_.attempt;
  history_.unable = barred_;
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
  for (const HostIndex host : connections_.silent_hosts()) {
    lose_host(host, formatted("no answer for {} (--host-timeout)",
                              format_duration(spec_.timing.host_timeout)));
  }
  for (const HostIndex host : connections_.open_hosts()) {
    const Instant heard = connections_.last_heard(host);
    if (now >= give_up_at_) {
      lose_host(host, "no answer to the order to kill");
    } else if (dismissed_at_ && !is_busy(host) &&
               now - std::max(heard, *dismissed_at_) >= exit_wait) {
      connections_.close(host);
    }
  }
}

void Job::check_timeout() {
  const Duration limit = spec_.timing.timeout;
  if (spec_.launch == Launch::handing_over || status_.queue) return;
  if (limit == 0ms || context_.now - began_ < limit || aborted_ || status_.state == State::stopping)
    return;
  std::string doing = "it was about to restart";
  if (is<Starting>() || is<Restoring>()) doing = "trun was still " + describe_wait();
  if (is<Running>() && !run_->is_stopping())
    doing = plan().describe(run_->ranks_running()) + " had not finished";
  abort({FailureKind::timeout, exit_status::timeout,
         formatted("the job timed out after {} (--timeout); {}", format_duration(limit), doing)},
        spec_.timing.failure_grace);
}

void Job::lose_host(HostIndex host, const std::string& reason) {
  const bool was_open = connections_.is_open(host);
  connections_.close(host);
  leaving_.erase(host);
  if (pausing_) pausing_->awaited.erase(host);
  if (is<Starting>()) startup_->host_failed(host, reason);
  if (was_open) survey_again();
  if (checkpoints_) checkpoints_->lose_host(host);
  note_voter(host, Error(ErrorCode::system, reason));
  if (!is_busy(host)) return;
  const Timing& timing = spec_.timing;
  leases_end_ = std::max(leases_end_, connections_.last_heard(host) + timing.host_timeout +
                                          timing.failure_grace + kill_margin);
  run_->lose_host(host, reason);
  run_->end_host(host);
}

void Job::pause(bool paused) {
  if (status_.suspended == paused) return;
  status_.suspended = paused;
  ++context_.revision;
  const std::vector<HostIndex> hosts = connections_.open_hosts();
  context_.send(hosts, Pause{paused});
  pausing_.reset();
  if (paused) pausing_ = {{hosts.begin(), hosts.end()}, context_.now + urgent_wait};
}

void Job::abort(const Failure& cause, Duration grace) {
  pause(false);
  if (aborted_ || is<Ending>()) return;
  aborted_ = cause;
  if (!is<Running>()) {
    end(cause);
    return;
  }
  std::get<Running>(phase_).is_restart_cancelled =
      run_->is_stopping() && status_.state == State::restarting;
  if (!run_->is_stopping()) run_->stop(cause, grace);
  status_.state = State::stopping;
  ++context_.revision;
}

void Job::end(std::optional<Failure> failure) {
  phase_ = Ending{};
  status_.state = State::stopping;
  status_.queue.reset();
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
