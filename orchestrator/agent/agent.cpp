#include "orchestrator/agent/agent.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <variant>

#include "orchestrator/agent/descendants.hpp"
#include "orchestrator/agent/inspector.hpp"
#include "orchestrator/agent/keeper.hpp"
#include "orchestrator/agent/preparation.hpp"
#include "orchestrator/agent/rank_group.hpp"
#include "orchestrator/agent/send_to_launcher.hpp"
#include "orchestrator/agent/sweep.hpp"
#include "transport/agent_messages.hpp"
#include "transport/bootstrap.hpp"
#include "transport/channel.hpp"
#include "transport/clock.hpp"
#include "transport/descriptor.hpp"
#include "transport/descriptor_stream.hpp"
#include "transport/error.hpp"
#include "transport/event_loop.hpp"
#include "transport/process.hpp"
#include "transport/rank_messages.hpp"
#include "transport/text.hpp"
#include "transport/wait_status.hpp"

namespace trun {
namespace {

// TCP doubles its pause between retries, so a cut can last twice its length. With beats this
// frequent, a cut of a third of the timeout still ends well inside the lease.
constexpr int heartbeats_per_timeout = 10;
constexpr Duration heartbeat_interval_max = 10s;
constexpr Duration lease_before_survey = 60s;

class Agent {
 public:
  Agent()
      : launcher_(loop_, std::make_unique<DescriptorStream>(loop_, duplicate(0), duplicate(1)),
                  message_bytes_max,
                  {.on_message = [this](std::string_view bytes) { receive(bytes); },
                   .on_end = [this](const std::string&) { lose_launcher(); }}) {
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
      loop_.on_signal(signal,
                      [this, signal] { leave("trun's agent was sent " + signal_name(signal)); });
    }
    // These are for the launcher to pass on, so that a rank gets each once.
    for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
    renew_lease(0ms);
  }

  void run() { loop_.run(); }

 private:
  void receive(std::string_view bytes) {
    ToAgent message = decode_to_agent(bytes);
    std::visit(Overloaded{
                   [&](Survey& survey) { prepare(std::move(survey)); },
                   [&](Probe& probe) {
                     for (const ProbeTarget& target : probe.targets)
                       prepared().probes().probe(target);
                   },
                   [&](Stage& stage) { prepared().stage(std::move(stage.files)); },
                   [&](Inspect&) { inspector_.emplace(loop_, prepared().environment(), send_); },
                   [&](Sweep& sweep) { send_(sweep_binaries(sweep.older_than)); },
                   [&](FileChunk& chunk) { prepared().receive(chunk); },
                   [&](Start& start) { start_ranks(std::move(start)); },
                   [&](Heartbeat& beat) { renew_lease(beat.sent); },
                   [&](Pause& order) { order.paused ? pause() : ask_to_resume(); },
                   [&](Dismiss&) { exit_when_idle(); },
                   [&](auto& for_the_ranks) {
                     if (ranks_) ranks_->receive(std::move(for_the_ranks));
                   },
               },
               message);
  }

  Preparation& prepared() {
    if (!preparation_) throw ProtocolError("a message before the survey");
    return *preparation_;
  }

  void prepare(Survey survey) {
    if (ranks_) throw ProtocolError("a survey while ranks are running");
    if (preparation_) {
      preparation_->renew(survey.round);
      return;
    }
    lease_length_ = survey.host_timeout;
    orphan_grace_ = survey.orphan_grace;
    preparation_ = std::make_unique<Preparation>(loop_, std::move(survey), send_);
    renew_lease(age());
    schedule_heartbeat();
  }

  void start_ranks(Start start) {
    if (ranks_) throw ProtocolError("a start while ranks are running");
    if (exiting_) return;
    prepared().probes().close();
    try {
      ranks_ =
          std::make_unique<RankGroup>(loop_, prepared(), std::move(start), time_to_live(), send_,
                                      [this](const Finished& finished) { finish(finished); });
    } catch (const Error& error) {
      send_(Started{.problem = Problem{error.status(), error.what()}});
      send_(Finished{});
    }
  }

  void finish(const Finished& finished) {
    send_(finished);
    loop_.retire(std::move(ranks_));
    if (exiting_) exit_when_idle();
  }

  [[nodiscard]] Duration age() const { return elapsed(began_, Clock::now()); }
  [[nodiscard]] Duration time_to_live() const { return lease_end_ - age() + orphan_grace_; }

  void schedule_heartbeat() {
    const Duration interval =
        std::clamp(lease_length_ / heartbeats_per_timeout, 1ms, heartbeat_interval_max);
    heartbeat_timer_.start(interval, [this] {
      send_(Heartbeat{age()});
      schedule_heartbeat();
    });
  }

  /// The lease runs from the sending of the heartbeat, so the launcher knows its latest end.
  void renew_lease(Duration sent) {
    if (paused_until_ && sent < *paused_until_) return;
    lease_end_ = sent + lease_length_;
    if (ranks_) ranks_->order({KeeperOrder::Kind::lease, time_to_live()});
    lease_timer_.start(lease_end_ - age(), [this] {
      leave(formatted("it heard nothing from the launcher for {} (--host-timeout)",
                      format_duration(lease_length_)));
      lose_launcher();
    });
    if (lease_end_ <= age() || !paused_until_) return;
    paused_until_.reset();
    if (ranks_) ranks_->order({KeeperOrder::Kind::resume});
  }

  void pause() {
    paused_until_ = Duration::max();
    lease_timer_.cancel();
    heartbeat_timer_.cancel();
    ranks_ ? ranks_->order({KeeperOrder::Kind::pause}) : send_(Pause{true});
  }

  /// The order to resume may have been held up for so long that the ranks have been replaced, so
  /// they go on only with a new lease.
  void ask_to_resume() {
    paused_until_ = age();
    send_(Heartbeat{age()});
    schedule_heartbeat();
    lease_timer_.start(lease_length_, [this] { lose_launcher(); });
  }

  void leave(const std::string& reason) {
    send_(Leaving{reason});
    abandon_ranks();
  }

  void lose_launcher() {
    launcher_.close();
    launcher_lost_ = true;
    lease_timer_.cancel();
    // The output goes nowhere now, but a rank that saves its work must not block on it.
    if (ranks_) ranks_->drop_output();
    abandon_ranks();
  }

  void abandon_ranks() {
    if (ranks_) ranks_->receive(Stop{paused_until_ ? 0ms : orphan_grace_});
    exit_when_idle();
  }

  void exit_when_idle() {
    exiting_ = true;
    if (ranks_) return;
    launcher_.when_flushed([this] { loop_.stop(); });
    if (launcher_lost_) loop_.stop();
  }

  EventLoop loop_;
  Channel launcher_;
  SendToLauncher send_ = [this](const FromAgent& message) {
    auto [lane, bytes] = encode_from_agent(message);
    launcher_.send(lane, std::move(bytes));
  };
  Instant began_ = Clock::now();
  Duration lease_length_ = lease_before_survey;
  Duration lease_end_{};
  Duration orphan_grace_{};
  std::optional<Duration> paused_until_;  ///< The return of a heartbeat that is no older.
  Timer lease_timer_{loop_};
  Timer heartbeat_timer_{loop_};
  std::unique_ptr<Preparation> preparation_;
  std::unique_ptr<RankGroup> ranks_;
  std::optional<Inspector> inspector_;
  bool launcher_lost_ = false;
  bool exiting_ = false;
};

}  // namespace

int run_agent() {
  ::prctl(PR_SET_NAME, "trun");
  adopt_orphans();
  raise_open_file_limit();
  if (!write_all(1, agent_greeting)) return exit_status::host;
  Agent().run();
  return 0;
}

}  // namespace trun
