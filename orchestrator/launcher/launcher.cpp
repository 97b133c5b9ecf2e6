#include "orchestrator/launcher/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/invariants.hpp"
#include "base/text.hpp"
#include "orchestrator/job/job.hpp"
#include "orchestrator/launcher/file_server.hpp"
#include "orchestrator/launcher/notifier.hpp"
#include "orchestrator/launcher/record_keeping.hpp"
#include "orchestrator/launcher/stdin_reader.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/trace.hpp"

namespace trun {
namespace {

constexpr Duration tick_interval = 100ms;
// Hundreds of waiting jobs may have their launchers on one host.
constexpr Duration queued_tick_interval = 500ms;
constexpr Duration trace_interval = 1s;

bool is_ignored(int signal) {
  struct sigaction current{};
  return ::sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

/// Returns once the process is continued. The time between does not count for any deadline.
void suspend_self() {
  sigset_t stop{};
  sigaddset(&stop, SIGTSTP);
  const Instant before = Clock::now();
  std::raise(SIGTSTP);
  ::pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  // The kernel drops SIGTSTP for a process that no shell could continue.
  if (::getsid(0) == ::getpgrp()) std::raise(SIGSTOP);
  Clock::turn_back_to(before);
}

/// Performs what the job decides, and tells it what happens.
class Launcher {
 public:
  Launcher(const JobSpec& spec, const LaunchOptions& options)
      : spec_(spec),
        options_(options),
        quiet_(options.quiet),
        verbose_(options.verbose),
        status_explained_by_ranks_(options.status_explained_by_ranks),
        on_started_(options.on_started),
        job_(spec),
        console_(
            loop_, options.console,
            {.on_written = [this](HostIndex host,
                                  OutputCredit credit) { perform(action::Send{{host}, credit}); },
             .on_stdout_closed = [this] { step(event::Signalled{SIGPIPE}); },
             .on_results_lost = [this](const std::string& reason) { lose_results(reason); }}),
        sessions_(loop_, spec.host_list.hosts, options.dial,
                  {.on_connected = [this](HostIndex host) { step(event::Connected{host}); },
                   .on_message = [this](HostIndex host,
                                        FromAgent message) { receive(host, std::move(message)); },
                   .on_end =
                       [this](HostIndex host, const Error& reason) {
                         step(event::Disconnected{host, reason.text()});
                       }}),
        files_(loop_, spec, sessions_),
        stdin_(loop_, options.input_descriptor,
               [this](std::string bytes) { forward_input(std::move(bytes)); }) {
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP}) {
      // A signal that is ignored, as under nohup, stays ignored.
      if ((signal == SIGHUP || signal == SIGTSTP) && is_ignored(signal)) continue;
      loop_.on_signal(signal, [this, signal] {
        if (job_.finished() && signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGTSTP)
          loop_.stop();
        step(event::Signalled{signal});
      });
    }
    if (spec.dry_run || spec.launch == Launch::handing_over) return;
    control_.emplace(loop_, spec.id, [this](const std::string& request) { serve(request); });
    if (options.head == nullptr) return;
    sessions_.dial_through(*options.head);
  }

  LaunchResult run() {
    for (const std::string& text : spec_.notes) perform(action::Say{Tone::note, text});
    if (options_.head != nullptr) {
      options_.head->attach(
          loop_,
          {.on_committed = [this](std::uint64_t serial) { records_.note_committed(serial); },
           .on_stop = [this] { step(event::StopAsked{}); },
           .on_silent_hosts =
               [this](std::set<HostIndex> hosts) { step(event::SilentHosts{std::move(hosts)}); }});
    }
    step(event::Begin{wall_time(), options_.silent_hosts});
    records_.update();
    schedule_tick();
    loop_.run();
    if (options_.head != nullptr) options_.head->detach();
    const int status = job_.status().exit_code.value_or(exit_status::host);
    return {status == 0 && results_lost_ ? exit_status::host : status, job_.plan()};
  }

 private:
  void schedule_tick() {
    tick_timer_.start(job_.is_idle_in_queue() ? queued_tick_interval : tick_interval, [this] {
      schedule_tick();
      if (options_.head != nullptr && job_.can_take_hosts() && options_.head->add_new_hosts()) {
        sessions_.make_room_for_new_hosts();
        step(event::HostsAdded{});
      }
      step(event::Tick{console_.is_behind(), has_open_input_});
      console_.check_stdout();
      if (!quiet_ && !job_.finished()) console_.show_progress(progress());
      records_.update();
      if (Clock::now() - trace_saved_at_ >= trace_interval) save_trace();
    });
  }

  void step(Event event) {
    if (job_.finished()) return;
    notice_sleep();
    const State before = job_.status().state;
    note(trace_.describe(event));
    Actions actions = job_.step(std::move(event), Clock::now());
    if (checks_invariants()) job_.check_invariants();
    for (Action& action : actions) {
      note(trace_.describe(action));
      std::visit([this](auto& each) { perform(std::move(each)); }, action);
    }
    // Lesser changes wait for the next tick, so that a large job's exits are written together.
    const JobStatus& status = job_.status();
    if (status.state != before && (status.state != State::stopping || status.failure))
      records_.update();
    if (status.state == State::stopping) files_.cancel_all();
    if (on_started_ && (job_.has_started() || job_.is_idle_in_queue())) announce_start();
    if (std::exchange(was_idle_, job_.is_idle_in_queue()) && !was_idle_) schedule_tick();
    if (job_.finished()) conclude();
  }

  void notice_sleep() {
    const Duration length = time_asleep() - time_asleep_;
    if (length < 1s) return;
    time_asleep_ += length;
    step(event::Slept{length});
  }

  void receive(HostIndex host, FromAgent message) {
    if (!files_.receive(host, message)) step(event::Received{host, std::move(message)});
  }

  void perform(action::Connect connect) { sessions_.connect(connect.host); }

  void perform(action::Disconnect disconnect) {
    files_.cancel(disconnect.host);
    sessions_.disconnect(disconnect.host);
  }

  void perform(action::Send send) {
    if (holds_orders_ && !std::holds_alternative<Heartbeat>(send.message)) {
      held_orders_.push_back(std::move(send));
    } else {
      sessions_.send(send.hosts, send.message);
    }
  }

  void perform(const action::HandOver& ready) {
    const std::vector<StartVoter> orders = options_.make_voters(ready);
    for (std::size_t at = 0; at < orders.size(); ++at) {
      sessions_.send(std::array{ready.hosts[at].host}, orders[at]);
    }
  }

  void perform(action::OpenStreams /*open*/) {
    const Plan& plan = job_.plan();
    console_.open(plan, records_.log_folder(), job_.status().attempt);
    records_.begin_attempt();
    holds_orders_ = true;
    records_.when_committed([this] {
      holds_orders_ = false;
      for (action::Send& order : std::exchange(held_orders_, {})) perform(std::move(order));
    });
    stdin_.withdraw_credit();
    files_.cancel_all();
    if (std::ranges::any_of(spec_.host_list.hosts, std::logical_not(), &Host::is_local)) {
      perform(action::Say{
          Tone::note,
          formatted(
              "job {}{}: {} on {}", spec_.id,
              job_.status().attempt > 0 ? formatted(", attempt {}", job_.status().attempt) : "",
              plan.count_ranks(), count_of(plan.nodes.size(), "host"))});
    }
  }

  void perform(action::Print print) { console_.print(print.host, std::move(print.output)); }

  void perform(action::ReadStdin read) { stdin_.allow(read.bytes); }

  void perform(const action::Say& say) {
    // Whoever reads a warning may ask for the status at once.
    if (say.tone == Tone::warning && job_.status().state == State::running) records_.update();
    if (say.tone == Tone::error || !quiet_) console_.say(say.text);
  }

  void perform(const action::RecordAttempt& ended) {
    records_.save(ended.status);
    notify(ended.status);
  }

  void notify(const JobStatus& status) {
    if (records_.files() == nullptr || spec_.notify.empty()) return;
    records_.when_committed([this, record = records_.record_of(status)] {
      notifier_.notify(record, options_.head_folder);
    });
  }

  void perform(action::ShowStacks stacks) {
    if (stacks.save && records_.files() != nullptr)
      records_.files()->save_stacks(job_.status().attempt, stacks.text);
    if (control_) control_->answer(control::stacks, std::move(stacks.text));
  }

  void perform(action::Suspend /*suspend*/) {
    records_.update();
    if (records_.files() != nullptr) records_.files()->flush();
    suspend_self();
    loop_.post([this] { step(event::Signalled{SIGCONT}); });
  }

  void lose_results(const std::string& reason) {
    results_lost_ = true;
    const std::string text = "cannot write the results: " + reason;
    if (job_.finished()) {
      console_.say(text);
    } else {
      step(event::LauncherFailed{text});
    }
  }

  void announce_start() {
    records_.update();
    records_.files()->flush();
    console_.show_progress("");
    console_.when_said([this, tell = std::exchange(on_started_, nullptr)] {
      tell(RecordPaths(spec_.id).launcher_log());
    });
  }

  [[nodiscard]] std::string progress() {
    const std::uint64_t upload = sessions_.bytes_to_upload();
    const std::string text = job_.progress();
    if (text.empty()) return "";
    if (upload > 0) return formatted("{}: {} of trun itself to go", text, format_bytes(upload));
    const std::string bar = files_.progress();
    return bar.empty() ? text : bar;
  }

  void serve(const std::string& request) {
    if (request == control::stop) {
      step(event::StopAsked{});
    } else if (request == control::stacks) {
      step(event::StacksAsked{});
    } else if (request == control::ranks) {
      Record now;
      now.status = job_.status();
      control_->answer(request, ranks_file_text(now));
    } else {
      control_->answer(request, std::string(control::unknown_request));
    }
  }

  void forward_input(std::string bytes) {
    if (bytes.empty()) {
      console_.note_input_ended();
      has_open_input_ = false;
    }
    if (stdin_is_terminal_ && bytes.ends_with('\n')) console_.note_typed_line();
    if (!spec_.stdin_rank || *spec_.stdin_rank >= job_.plan().world_size()) return;
    perform(action::Send{{job_.plan().node_of(*spec_.stdin_rank).host},
                         Input{std::move(bytes), job_.status().attempt}});
  }

  /// Adds a step to the trace, unless it is empty.
  void note(const std::string& what) {
    if (what.empty()) return;
    const std::string line = trace_.add(what, Clock::now());
    if (verbose_) console_.say(line);
  }

  void save_trace() {
    if (records_.files() == nullptr || !trace_.has_news()) return;
    trace_saved_at_ = Clock::now();
    records_.files()->save_trace(trace_.take_text());
  }

  /// A user who chose the folder, or has the same one here, needs no reminder.
  [[nodiscard]] std::string where_outputs_are() const {
    const std::vector<JobFolder>& folders = job_.status().folders;
    if (!std::ranges::any_of(folders, &JobFolder::is_work_folder) || records_.log_folder().empty())
      return "";
    return formatted("outputs: {}; trun pull {} fetches them", describe_folders(folders), spec_.id);
  }

  void conclude() {
    tick_timer_.cancel();
    sessions_.cancel_dials();
    note(trace_.describe_end(job_.status()));
    save_trace();
    const std::optional<Failure>& failure = job_.status().failure;
    std::string final_text = failure ? failure->reason : "";
    const bool interrupted = failure && failure->kind == FailureKind::interrupted;
    if (failure && !interrupted && !quiet_ && !job_.status().ranks.empty() &&
        !records_.log_folder().empty()) {
      final_text += "\nlogs: " + records_.log_folder();
    }
    if (const std::string outputs = where_outputs_are(); !outputs.empty() && !quiet_) {
      final_text += (final_text.empty() ? "" : "\n") + outputs;
    }
    // Like any filter, trun ends in silence when its reader has had enough.
    if (interrupted && failure->exit_code == exit_status::signal_base + SIGPIPE) final_text.clear();
    if (failure && failure->exit_code == status_explained_by_ranks_) final_text.clear();
    console_.finish(std::move(final_text),
                    interrupted || (failure && failure->kind == FailureKind::timeout),
                    [this] { leave(); });
  }

  /// The logs are whole by now, so a head may report the result.
  void leave() {
    records_.save_result();
    notify(job_.status());
    records_.when_committed(
        [this] { notifier_.when_idle([this] { console_.when_said([this] { loop_.stop(); }); }); });
  }

  const JobSpec& spec_;
  const LaunchOptions& options_;
  bool quiet_;
  bool verbose_;
  std::optional<int> status_explained_by_ranks_;
  std::function<void(const std::string&)> on_started_;
  bool stdin_is_terminal_ = ::isatty(STDIN_FILENO) == 1;
  Job job_;
  EventLoop loop_;
  Console console_;
  HostSessions sessions_;
  FileServer files_;
  Trace trace_{spec_, Clock::now()};
  Instant trace_saved_at_;
  Duration time_asleep_ = time_asleep();
  bool has_open_input_ = options_.console.stdin_rank_chosen;
  StdinReader stdin_;
  Timer tick_timer_{loop_};
  std::optional<ControlPort> control_;
  RecordKeeping records_{spec_, job_, options_,
                         [this, post = loop_.poster()](const std::string& warning) {
                           post([this, warning] { console_.warn_of_disk(warning); });
                         }};
  Notifier notifier_{loop_, spec_, [this](const std::string& warning) { console_.say(warning); }};
  bool holds_orders_ = false;  ///< An attempt's start waits until its number counts.
  std::vector<action::Send> held_orders_;
  bool was_idle_ = false;
  bool results_lost_ = false;
};

}  // namespace

LaunchResult launch(const JobSpec& spec, const LaunchOptions& options) {
  raise_open_file_limit();
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size must cost the logs, not the job.
  LaunchOptions placed = options;
  if (!placed.console.log_dir.empty()) placed.console.log_dir += "/" + spec.id;
  return Launcher(spec, placed).run();
}

}  // namespace trun
