// Performs what HostMachine decides, and tells it what happens.
#include "orchestrator/agent/agent.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>

#include "base/invariants.hpp"
#include "orchestrator/agent/host_machine.hpp"
#include "orchestrator/agent/keeper/descendants.hpp"
#include "orchestrator/agent/rank_group.hpp"
#include "transport/connect/bootstrap.hpp"
#include "transport/connect/exec_streams.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/protocol/channel.hpp"

namespace trun {
namespace {

class Agent {
 public:
  explicit Agent(bool is_capped)
      : launcher_(
            loop_, std::make_unique<DescriptorStream>(loop_, duplicate(0), duplicate(1)),
            message_bytes_max,
            {.on_message = [this](std::string_view bytes) { receive(decode_to_agent(bytes)); },
             .on_end = [this](const std::string&) { step(host_event::LauncherGone{}); }}) {
    launcher_.pace();
    handle_signals();
    if (!is_capped) return;
    ::fcntl(lease_cap_descriptor, F_SETFD, FD_CLOEXEC);
    cap_watcher_.emplace(loop_, lease_cap_descriptor);
    read_caps();
  }

  /// Returns false if a background thread is still at work.
  bool run() {
    schedule_tick();
    loop_.run();
    const bool are_idle = threads_.stop();
    if (preparation_) preparation_->note_end();
    return are_idle;
  }

 private:
  /// Slurm signals a step's task, and means the job. Elsewhere a user's signal is for the launcher
  /// to pass on, so that a rank gets each once.
  void handle_signals() {
    const bool is_slurm_task = !environment_value(slurm_step_variable).empty();
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
      loop_.on_signal(signal, [this, signal, is_slurm_task] {
        if (is_slurm_task && signal == SIGTERM) {
          send_(Terminated{});
        } else {
          step(host_event::Signalled{signal});
        }
      });
    }
    for (const int signal : {SIGUSR1, SIGUSR2}) {
      loop_.on_signal(signal, [this, signal, is_slurm_task] {
        if (is_slurm_task) step(host_event::Received{SendSignal{signal}});
      });
    }
  }

  void receive(ToAgent message) {
    if (preparation_ && std::holds_alternative<Heartbeat>(message))
      preparation_->sharing().note_launcher_alive();
    step(host_event::Received{std::move(message)});
  }

  void read_caps() {
    Instant limit;
    ssize_t count = 0;
    while ((count = ::read(lease_cap_descriptor, &limit, sizeof limit)) == sizeof limit) {
      step(host_event::Capped{limit});
    }
    if (count != 0) cap_watcher_->when_readable([this] { read_caps(); });
  }

  void step(HostEvent event) {
    HostActions actions = machine_.step(std::move(event), Clock::now());
    if (checks_invariants()) machine_.check_invariants();
    for (HostAction& action : actions) {
      std::visit([this](auto& each) { perform(std::move(each)); }, action);
    }
    schedule_tick();
  }

  void schedule_tick() {
    const Instant due = machine_.next_tick();
    // A tick that comes early does no harm, so most steps leave the timer alone.
    if (due >= tick_at_) return;
    tick_at_ = due;
    tick_timer_.start(std::chrono::ceil<Duration>(due - Clock::now()), [this] {
      tick_at_ = Instant::max();
      step(host_event::Tick{});
    });
  }

  void perform(const host_action::Send& send) { send_(send.message); }

  void perform(host_action::Prepare prepare) {
    if (!preparation_) {
      preparation_ =
          std::make_unique<Preparation>(loop_, threads_, std::get<Survey>(prepare.message), send_);
    }
    preparation_->receive(std::move(prepare.message));
  }

  void perform(host_action::StartRanks start) {
    preparation_->close_ports();
    try {
      ranks_ = std::make_unique<RankGroup>(loop_, *preparation_, std::move(start.start), send_,
                                           [this](HostEvent event) { step(std::move(event)); });
    } catch (const Error& error) {
      step(host_event::StartFailed{error});
    }
  }

  void perform(host_action::Serve serve) { ranks_->serve(std::move(serve.message)); }

  void perform(const host_action::OrderKeeper& order) {
    // The first lease follows StartRanks, even if that fails.
    if (ranks_) ranks_->order_keeper(order.order);
  }

  void perform(host_action::ReportExit report) { ranks_->report_exit(std::move(report.exited)); }

  void perform(host_action::KillDescendants /*kill*/) { ranks_->kill_descendants(); }

  void perform(host_action::CheckGpus /*check*/) {
    ranks_->check_gpus(
        [this](GpuTroubles found) { step(host_event::GpusChecked{std::move(found)}); });
  }

  void perform(host_action::CloseAttempt /*close*/) {
    ranks_->close();
    loop_.retire(std::move(ranks_));
  }

  void perform(host_action::DropLauncher /*drop*/) {
    launcher_.close();
    has_launcher_ = false;
    if (ranks_) ranks_->drop_output();
    if (is_exiting_) loop_.stop();
  }

  void perform(host_action::Exit /*exit*/) {
    is_exiting_ = true;
    if (has_launcher_) {
      // Without a launcher, the voter keeps the claims for the next head.
      if (preparation_) preparation_->sharing().release();
      launcher_.when_flushed([this] { loop_.stop(); });
    } else {
      loop_.stop();
    }
  }

  EventLoop loop_;
  Channel launcher_;
  SendToLauncher send_ = [this](const FromAgent& message) {
    auto [lane, bytes] = encode_from_agent(message);
    launcher_.send(lane, std::move(bytes));
  };
  HostMachine machine_{Clock::now()};
  Timer tick_timer_{loop_};
  Instant tick_at_ = Instant::max();
  AgentThreads threads_{loop_};
  std::unique_ptr<Preparation> preparation_;
  std::unique_ptr<RankGroup> ranks_;
  std::optional<Watcher> cap_watcher_;
  bool has_launcher_ = true;
  bool is_exiting_ = false;
};

}  // namespace

int run_agent(bool is_capped) {
  ::prctl(PR_SET_NAME, "trun");
  adopt_orphans();
  raise_open_file_limit();
  if (!write_all(1, agent_greeting)) return exit_status::host;
  const bool is_idle = Agent(is_capped).run();
  if (!is_idle) std::_Exit(0);
  return 0;
}

}  // namespace trun
