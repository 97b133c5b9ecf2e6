#include "orchestrator/launcher/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "orchestrator/job/job.hpp"
#include "orchestrator/launcher/control_port.hpp"
#include "orchestrator/launcher/stdin_reader.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/recorder.hpp"
#include "orchestrator/staging/project.hpp"
#include "transport/channel.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr Duration tick_interval = 100ms;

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
        quiet_(options.quiet),
        on_started_(options.on_started),
        job_(spec),
        console_(
            loop_, options.console,
            {.on_written = [this](HostIndex host,
                                  OutputCredit credit) { perform(action::Send{{host}, credit}); },
             .on_stdout_closed = [this] { step(event::Signalled{SIGPIPE}); },
             .on_results_lost =
                 [this](const std::string& reason) {
                   results_lost_ = true;
                   job_.finished()
                       ? console_.say("cannot write the results: " + reason)
                       : step(event::LauncherFailed{"cannot write the results: " + reason});
                 }}),
        dialer_(loop_, options.dial),
        links_(spec.host_list.hosts.size()),
        stdin_(loop_, options.input_descriptor,
               [this](std::string bytes) { forward_input(std::move(bytes)); }) {
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP}) {
      // As under nohup.
      if ((signal == SIGHUP || signal == SIGTSTP) && is_ignored(signal)) continue;
      loop_.on_signal(signal, [this, signal] {
        if (job_.finished() && signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGTSTP)
          loop_.stop();
        step(event::Signalled{signal});
      });
    }
    if (spec.dry_run) return;
    control_.emplace(loop_, spec.id, [this](const std::string& request) { serve(request); });
    recorder_.emplace(spec.id, [this, post = loop_.poster()](const std::string& warning) {
      post([this, warning] { console_.warn_of_disk(warning); });
    });
  }

  LaunchResult run() {
    step(event::Begin{});
    update_record();
    schedule_tick();
    loop_.run();
    const int status = job_.status().exit_code.value_or(exit_status::host);
    return {status == 0 && results_lost_ ? exit_status::host : status, job_.plan()};
  }

 private:
  struct Link {
    std::uint64_t dial = 0;  ///< Counts up at each connect and disconnect, to tell a stale result.
    std::unique_ptr<Channel> channel;
    std::unique_ptr<FileSource> files;
  };

  void schedule_tick() {
    tick_timer_.start(tick_interval, [this] {
      schedule_tick();
      step(event::Tick{console_.is_behind()});
      console_.check_stdout();
      if (!quiet_ && !job_.finished()) console_.show_progress(progress());
      update_record();
    });
  }

  void step(Event event) {
    if (job_.finished()) return;
    const State before = job_.status().state;
    for (Action& action : job_.step(std::move(event), Clock::now())) {
      std::visit([this](auto& each) { perform(std::move(each)); }, action);
    }
    // Lesser changes wait for the next tick, so that a large job's exits are written together.
    const JobStatus& status = job_.status();
    if (status.state != before && (status.state != State::stopping || status.failure))
      update_record();
    if (on_started_ && job_.has_started()) announce_start();
    if (job_.finished()) conclude();
  }

  void perform(action::Connect connect) {
    dialer_.dial(target_of(spec_.host_list.hosts[connect.host]),
                 [this, index = connect.host, dial = ++links_[connect.host].dial](
                     std::unique_ptr<ByteStream> stream, const auto& failure) {
                   if (dial == links_[index].dial) {
                     stream ? adopt(index, std::move(stream))
                            : step(event::Disconnected{index, failure});
                   } else if (stream) {
                     stream->silence();
                     loop_.retire(std::move(stream));
                   }
                 });
  }

  void adopt(HostIndex host, std::unique_ptr<ByteStream> stream) {
    Link& link = links_[host];
    link.channel = std::make_unique<Channel>(
        loop_, std::move(stream), message_bytes_max,
        Channel::Handlers{
            .on_message =
                [this, host](std::string_view bytes) {
                  step(event::Received{host, decode_from_agent(bytes)});
                },
            .on_end = [this, host](
                          const std::string& reason) { step(event::Disconnected{host, reason}); }});
    step(event::Connected{host});
  }

  void perform(action::Disconnect disconnect) {
    Link& link = links_[disconnect.host];
    ++link.dial;
    link.files.reset();
    if (link.channel) link.channel->close();
  }

  void perform(const action::Send& send) {
    const Encoded encoded = encode_to_agent(send.message);
    for (const HostIndex host : send.hosts) {
      if (const auto& channel = links_[host].channel) channel->send(encoded.lane, encoded.bytes);
    }
  }

  void perform(action::SendFiles send) {
    links_[send.host].files =
        std::make_unique<FileSource>(spec_.project.folder, spec_.staged, std::move(send.files));
    send_next_chunk(send.host);
  }

  void send_next_chunk(HostIndex host) {
    Link& link = links_[host];
    try {
      constexpr std::size_t burst_bytes = std::size_t{512} << 10;
      for (std::size_t sent = 0; sent < burst_bytes;) {
        auto chunk = link.files ? link.files->next() : std::nullopt;
        if (!chunk || job_.status().state == State::stopping) return;
        sent += chunk->bytes.size() + 4096;  // Opening a file costs about what a page does.
        perform(action::Send{{host}, std::move(*chunk)});
      }
      link.channel->when_flushed([this, host] { send_next_chunk(host); });
    } catch (const Error& error) {
      loop_.post(
          [this, reason = std::string(error.what())] { step(event::LauncherFailed{reason}); });
    }
  }

  void perform(action::OpenStreams /*open*/) {
    const Plan& plan = job_.plan();
    console_.open(plan, log_folder(), job_.status().attempt);
    stdin_.withdraw_credit();
    for (Link& link : links_) link.files.reset();
    if (std::ranges::any_of(spec_.host_list.hosts, std::logical_not(), &Host::is_local)) {
      perform(action::Say{
          Tone::note,
          formatted(
              "job {}{}: {} on {}", spec_.id,
              job_.status().attempt > 0 ? formatted(", attempt {}", job_.status().attempt) : "",
              plan.is_pool ? count_of(plan.world_size() - 1, "worker")
                           : count_of(plan.world_size(), "rank"),
              count_of(plan.nodes.size(), "host"))});
    }
  }

  void perform(action::Print print) { console_.print(print.host, std::move(print.output)); }

  void perform(action::ReadStdin read) { stdin_.allow(read.bytes); }

  void perform(const action::Say& say) {
    if (say.tone == Tone::error || !quiet_) console_.say(say.text);
  }

  void perform(const action::RecordAttempt& ended) { record(ended.status); }

  void perform(action::ShowStacks stacks) {
    if (stacks.save && recorder_) recorder_->save_stacks(job_.status().attempt, stacks.text);
    if (control_) control_->answer(control::stacks, std::move(stacks.text));
  }

  void perform(action::Suspend /*suspend*/) {
    update_record();
    if (recorder_) recorder_->flush();
    suspend_self();
    loop_.post([this] { step(event::Signalled{SIGCONT}); });
  }

  void announce_start() {
    update_record();
    recorder_.value().flush();
    console_.show_progress("");
    console_.when_said([this, tell = std::exchange(on_started_, nullptr)] {
      tell(RecordPaths(spec_.id).launcher_log());
    });
  }

  [[nodiscard]] std::string progress() const {
    std::uint64_t bytes = 0;
    for (const Link& link : links_) bytes += link.files ? link.files->bytes_left() : 0;
    const std::uint64_t upload = dialer_.bytes_to_upload();
    std::string text = job_.progress();
    if (text.empty() || bytes + upload == 0) return text;
    return formatted("{}: {} {}to go", text, format_bytes(bytes + upload),
                     upload > 0 ? "of trun itself " : "");
  }

  void serve(const std::string& request) {
    if (request == control::stop) {
      step(event::StopAsked{});
    } else if (request == control::stacks) {
      step(event::StacksAsked{});
    } else {
      Record now;
      now.status = job_.status();
      control_->answer(request, request == control::ranks ? ranks_file_text(now) : "");
    }
  }

  void forward_input(std::string bytes) {
    if (bytes.empty()) console_.note_input_ended();
    if (stdin_is_terminal_ && bytes.ends_with('\n')) console_.note_typed_line();
    if (!spec_.stdin_rank || *spec_.stdin_rank >= job_.plan().world_size()) return;
    perform(action::Send{{job_.plan().node_of(*spec_.stdin_rank).host},
                         Input{std::move(bytes), job_.status().attempt}});
  }

  [[nodiscard]] std::string log_folder() const {
    return recorder_ ? recorder_->log_folder(job_.status().attempt) : "";
  }

  void update_record() {
    if (std::exchange(recorded_revision_, job_.revision()) != job_.revision())
      record(job_.status());
  }

  void record(const JobStatus& status) {
    if (!recorder_) return;
    recorder_->update({.id = spec_.id,
                       .name = spec_.name,
                       .command = spec_.command,
                       .folder = spec_.project.folder,
                       .launcher_host = machine_name(),
                       .launcher_pid = ::getpid(),
                       .started = started_,
                       .updated = wall_time(),
                       .world_size = static_cast<std::uint32_t>(status.ranks.size()),
                       .host_count = static_cast<std::uint32_t>(
                           status.ranks.empty() ? 0 : job_.plan().nodes.size()),
                       .status = status});
  }

  void conclude() {
    tick_timer_.cancel();
    dialer_.cancel();
    const std::optional<Failure>& failure = job_.status().failure;
    std::string last_words = failure ? failure->reason : "";
    const bool interrupted = failure && failure->kind == FailureKind::interrupted;
    if (failure && !interrupted && !quiet_ && !job_.status().ranks.empty() &&
        !log_folder().empty()) {
      last_words += "\nlogs: " + log_folder();
    }
    // Like any filter, trun ends in silence when its reader has had enough.
    if (interrupted && failure->exit_code == exit_status::signal_base + SIGPIPE) last_words.clear();
    // The driver of --tasks has said which of them failed.
    if (!spec_.wrapper.empty() && failure && failure->exit_code == exit_status::collective)
      last_words.clear();
    console_.finish(std::move(last_words),
                    interrupted || (failure && failure->kind == FailureKind::timeout),
                    [this] { loop_.stop(); });
  }

  const JobSpec& spec_;
  bool quiet_;
  std::function<void(const std::string&)> on_started_;
  WallTime started_ = wall_time();
  bool stdin_is_terminal_ = ::isatty(STDIN_FILENO) == 1;
  Job job_;
  EventLoop loop_;
  Console console_;
  Dialer dialer_;
  std::vector<Link> links_;
  StdinReader stdin_;
  Timer tick_timer_{loop_};
  std::optional<ControlPort> control_;
  std::optional<Recorder> recorder_;
  std::uint64_t recorded_revision_ = 0;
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
