// Performs what KeeperMachine decides, and tells it what happens.
#include "orchestrator/agent/keeper/keeper.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/folders.hpp"
#include "base/invariants.hpp"
#include "orchestrator/agent/keeper/descendants.hpp"
#include "orchestrator/agent/keeper/keeper_machine.hpp"
#include "orchestrator/agent/keeper/keeper_socket.hpp"
#include "orchestrator/agent/keeper/rank_starter.hpp"
#include "orchestrator/agent/ranks/program.hpp"

namespace trun {
namespace {

constexpr Duration longest_wait = 60s;

/// Returns a descriptor that becomes readable when a child exits.
Descriptor watch_children() {
  sigset_t signals{};
  sigaddset(&signals, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

class Keeper {
 public:
  Keeper(const KeeperTask& task, KeeperSocket& socket, pid_t agent)
      : task_(task),
        socket_(socket),
        agent_(agent),
        starter_(task, socket.descriptor()),
        machine_(task) {}

  void run() {
    while (true) {
      read_orders();
      const bool has_children = reap();
      step(keeper_event::Tick{has_children, has_process_in(machine_.awaited_groups())});
      if (machine_.is_done()) break;
      wait_until(machine_.next_tick());
    }
  }

 private:
  void step(const KeeperEvent& event) {
    const std::vector<KeeperAction> actions = machine_.step(event, Clock::now());
    if (checks_invariants()) machine_.check_invariants();
    for (const KeeperAction& action : actions) {
      std::visit([this](const auto& each) { this->perform(each); }, action);
    }
  }

  void read_orders() {
    socket_.flush();
    while (const auto message = socket_.receive()) {
      step(keeper_event::Ordered{decode_variant<KeeperOrder>(*message)});
    }
    if (socket_.has_ended()) step(keeper_event::AgentGone{});
  }

  /// Returns whether any child is left.
  bool reap() {
    signalfd_siginfo ignored{};
    while (::read(child_exits_.get(), &ignored, sizeof ignored) > 0) {
    }
    return reap_children(on_reaped_);
  }

  static bool has_process_in(const std::set<pid_t>& groups) {
    const auto is_member = [&](const Descendant& each) { return groups.contains(each.group); };
    return !groups.empty() && std::ranges::any_of(descendants(), is_member);
  }

  void wait_until(Instant deadline) {
    const Instant now = Clock::now();
    const auto wait =
        std::chrono::ceil<Duration>(std::clamp(deadline, now, now + longest_wait) - now);
    const short events = socket_.has_unsent() ? POLLIN | POLLOUT : POLLIN;
    std::array<pollfd, 2> watched{
        {{socket_.descriptor(), events, 0}, {child_exits_.get(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(wait.count()));
  }

  void perform(const keeper_action::StartRank& start) {
    const Spawned child = starter_.start(start.rank, start.generation);
    if (child.error == 0) {
      step(keeper_event::RankStarted{start.rank, child.pid});
    } else {
      step(keeper_event::RankNotStarted{start.rank, exec_problem(task_.job_program, child.error)});
    }
  }

  static void perform(const keeper_action::SignalRank& send) { ::kill(send.pid, send.signal); }

  static void perform(const keeper_action::KillGroup& kill) { ::kill(-kill.group, SIGKILL); }

  static void perform(const keeper_action::TerminateGroups& terminate) {
    // An empty group's id may have gone to a stranger.
    for (const pid_t group : groups_of_descendants()) {
      if (terminate.groups.contains(group)) signal_group(group, SIGTERM);
    }
  }

  static void perform(const keeper_action::SignalDescendants& send) {
    for (const pid_t group : groups_of_descendants()) signal_group(group, send.signal);
  }

  void perform(keeper_action::KillDescendants /*kill*/) {
    step(keeper_event::Cleared{kill_descendants(on_reaped_)});
  }

  void perform(keeper_action::KillAgent /*kill*/) const {
    if (::getppid() == agent_) ::kill(agent_, SIGKILL);
  }

  void perform(const keeper_action::Tell& tell) { socket_.send(encode_variant(tell.report)); }

  /// A signal goes to a whole group, so that a fork cannot dodge it.
  static void signal_group(pid_t group, int signal) {
    ::kill(-group, signal);
    // A stopped process cannot act on SIGTERM.
    if (signal == SIGTERM) ::kill(-group, SIGCONT);
  }

  const KeeperTask& task_;
  KeeperSocket& socket_;
  pid_t agent_;
  RankStarter starter_;
  KeeperMachine machine_;
  Descriptor child_exits_ = watch_children();
  OnReaped on_reaped_ = [this](pid_t child, int wait_status, std::uint64_t peak_bytes) {
    step(keeper_event::Reaped{child, wait_status, peak_bytes});
  };
};

/// Returns nothing if the agent has gone.
template <class Message>
std::optional<Message> await_message(KeeperSocket& connection) {
  while (true) {
    if (const auto message = connection.receive()) return WireReader(*message).read<Message>();
    if (connection.has_ended()) return std::nullopt;
    wait_for(connection.descriptor(), POLLIN, longest_wait);
  }
}

}  // namespace

int run_keeper(int socket) {
  // A signal that is meant for the job reaches the ranks through the agent.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) {
    std::signal(signal, SIG_IGN);
  }
  const pid_t agent = ::getppid();
  ::prctl(PR_SET_NAME, std::string(keeper_name).c_str());
  adopt_orphans();
  raise_open_file_limit();

  KeeperSocket connection{Descriptor(socket)};
  const auto folders = await_message<std::vector<std::string>>(connection);
  if (!folders) return 0;
  if (const auto task = await_message<KeeperTask>(connection))
    Keeper(*task, connection, agent).run();
  for (const std::string& folder : *folders) remove_tree(folder);
  while (connection.has_unsent() && wait_for(socket, POLLOUT, longest_wait)) connection.flush();
  return 0;
}

}  // namespace trun
