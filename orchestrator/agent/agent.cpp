#include "orchestrator/agent/agent.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "orchestrator/agent/descendants.hpp"
#include "orchestrator/agent/rank_group.hpp"
#include "transport/bootstrap.hpp"
#include "transport/descriptor_stream.hpp"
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
    renew_lease(0ms);
  }

  void run() { loop_.run(); }

 private:
  void receive(std::string_view bytes) {
    ToAgent message = decode_to_agent(bytes);
    std::visit(Overloaded{
                   [&](Survey& survey) { begin(std::move(survey)); },
                   [&](const Probe& probe) {
                     for (const ProbeTarget& target : probe.targets)
                       prepared().probes().probe(target);
                   },
                   [&](const Stage&) { prepared().stage(); },
                   [&](const FileChunk& chunk) { prepared().receive(chunk); },
                   [&](Start& start) { start_ranks(std::move(start)); },
                   [&](const Stop& order) { stop(order.grace); },
                   [&](const Heartbeat& beat) { renew_lease(beat.sent); },
                   [&](const OutputCredit& credit) {
                     if (ranks_) ranks_->output().add_credit(credit.stream, credit.bytes);
                   },
                   [&](const Input& input) {
                     if (ranks_) ranks_->feed(input);
                   },
                   [&](ReleasePayloads& payloads) {
                     if (ranks_) ranks_->rendezvous().hold(std::move(payloads));
                   },
                   [&](const Release& release) {
                     if (ranks_) ranks_->rendezvous().release(release);
                   },
                   [&](const RankAlarm& alarm) {
                     if (ranks_) ranks_->rendezvous().sound(alarm);
                   },
               },
               message);
  }

  Preparation& prepared() {
    if (!preparation_) throw ProtocolError("a message before the survey");
    return *preparation_;
  }

  void begin(Survey survey) {
    if (preparation_) throw ProtocolError("a second survey");
    lease_length_ = survey.host_timeout;
    orphan_grace_ = survey.orphan_grace;
    preparation_ = std::make_unique<Preparation>(loop_, std::move(survey), send_);
    renew_lease(elapsed(began_, Clock::now()));
    schedule_heartbeat();
  }

  void start_ranks(Start start) {
    if (ranks_ || finished_) return;
    prepared().probes().close();
    try {
      ranks_ = std::make_unique<RankGroup>(loop_, prepared(), std::move(start), send_,
                                           [this](const Finished& finished) { finish(finished); });
    } catch (const Error& error) {
      send_(Started{.problem = Problem{error.status(), error.what()}});
    }
  }

  void schedule_heartbeat() {
    const Duration interval =
        std::clamp(lease_length_ / heartbeats_per_timeout, 1ms, heartbeat_interval_max);
    heartbeat_timer_.start(interval, [this] {
      send_(Heartbeat{elapsed(began_, Clock::now())});
      if (ranks_ && !finished_) ranks_->order({KeeperOrder::Kind::agent_is_alive});
      schedule_heartbeat();
    });
  }

  /// The lease runs from the sending of the heartbeat, so the launcher knows when it ends at
  /// latest.
  void renew_lease(Duration sent) {
    lease_timer_.start(elapsed(Clock::now(), began_ + sent + lease_length_), [this] {
      leave(formatted("it heard nothing from the launcher for {} (--host-timeout)",
                      format_duration(lease_length_)));
      lose_launcher();
    });
  }

  void leave(const std::string& reason) {
    send_(Leaving{reason});
    stop(orphan_grace_);
  }

  void lose_launcher() {
    launcher_.close();
    launcher_lost_ = true;
    lease_timer_.cancel();
    if (finished_) loop_.stop();
    // The output goes nowhere now, but a rank that saves its work must not block on it.
    if (ranks_ && !finished_) {
      for (const Stream stream : {Stream::out, Stream::err}) {
        ranks_->output().add_credit(stream, INT64_MAX / 2);
      }
    }
    stop(orphan_grace_);
  }

  void stop(Duration grace) {
    if (finished_) return;
    ranks_ ? ranks_->order({KeeperOrder::Kind::stop, grace}) : finish({});
  }

  void finish(const Finished& finished) {
    finished_ = true;
    send_(finished);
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
  Duration orphan_grace_{};
  Timer lease_timer_{loop_};
  Timer heartbeat_timer_{loop_};
  std::unique_ptr<Preparation> preparation_;
  std::unique_ptr<RankGroup> ranks_;
  bool launcher_lost_ = false;
  bool finished_ = false;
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
