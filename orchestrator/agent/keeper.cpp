#include "orchestrator/agent/keeper.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <set>

#include "orchestrator/agent/descendants.hpp"
#include "transport/error.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// After the ranks have ended by themselves, for a `tee` or the like to write its last bytes.
constexpr Duration time_to_settle = 200ms;
// From SIGTERM to SIGKILL for what the ranks left outside their process groups.
constexpr Duration stray_grace = 300ms;
// Only children wake the keeper, so it looks for other descendants this often while it stops.
constexpr Duration look_interval = 20ms;

/// So that killing trun by name cannot take the keeper together with the agent.
void take_own_name() {
  constexpr std::string_view name = "rank-keeper";
  ::prctl(PR_SET_NAME, name.begin());
  const std::size_t room = read_file("/proc/self/cmdline", 65536).value_or("").size();
  if (room <= name.size()) return;
  std::memset(program_invocation_name, 0, room);
  name.copy(program_invocation_name, name.size());
}

/// The standard streams stay open, so the launcher sees the connection end only after the clean-up.
void close_all_but(std::set<int> kept) {
  kept.insert({0, 1, 2});
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const auto number = static_cast<int>(parse_unsigned(name).value_or(0));
    if (!kept.contains(number)) ::close(number);
  }
}

class Keeper {
 public:
  Keeper(const KeeperTask& task, int socket, pid_t agent)
      : task_(task), socket_(socket), agent_(agent), lease_end_(Clock::now() + task.lease) {
    sigset_t child_exits{};
    sigaddset(&child_exits, SIGCHLD);  // Blocked already, by the agent.
    child_exits_ = Descriptor(::signalfd(-1, &child_exits, SFD_NONBLOCK | SFD_CLOEXEC));
    set_non_blocking(socket_);
  }

  void run() {
    start_ranks();
    wait_until([this] { return stopping_; }, Instant::max());
    if (running_.empty()) {
      wait_until([this] { return !has_children_; }, Clock::now() + time_to_settle);
    } else if (Clock::now() < kill_at_) {
      signal_sent_ = SIGTERM;
      signal_groups(SIGTERM,
                    [this](const Descendant& process) { return groups_.contains(process.group); });
      // A wrapper script may die at once while the program under it still saves its work.
      wait_until([this] { return running_.empty() && !any_group_left(); }, Instant::max());
    }
    if (has_children_ && Clock::now() < kill_at_) {
      signal_groups(SIGTERM, [](const Descendant&) { return true; });
      wait_until([this] { return !has_children_; }, Clock::now() + stray_grace);
    }
    signal_sent_ = SIGKILL;
    for (const pid_t pid : kill_descendants(on_reaped_))
      report({KeeperReport::Kind::survived, 0, pid});
    remove_tree(task_.scratch_folder);
    write_all(socket_, outbox_);
  }

 private:
  void start_ranks() {
    for (std::uint32_t rank = 0; rank < task_.rank_count && start_rank(rank, 0); ++rank) {
    }
    for (const int descriptor : task_.descriptors) ::close(descriptor);
  }

  bool start_rank(std::uint32_t rank, int generation) {
    const Spawned child = spawn(task_.command_of(rank, generation));
    if (child.error != 0) {
      report({KeeperReport::Kind::not_started, rank, child.error});
      return false;
    }
    running_[child.pid] = rank;
    groups_.insert(child.pid);
    report({KeeperReport::Kind::started, rank, child.pid});
    return true;
  }

  /// To their whole groups, so that a fork cannot dodge it.
  static void signal_groups(int signal, const std::function<bool(const Descendant&)>& chosen) {
    std::set<pid_t> groups;
    for (const Descendant& process : descendants()) {
      if (chosen(process)) groups.insert(process.group);
    }
    for (const pid_t group : groups) {
      if (group <= 1 || group == ::getpgrp()) continue;
      ::kill(-group, signal);
      if (signal == SIGTERM) ::kill(-group, SIGCONT);
    }
  }

  [[nodiscard]] bool any_group_left() const {
    return has_children_ && std::ranges::any_of(descendants(), [this](const Descendant& process) {
             return groups_.contains(process.group);
           });
  }

  /// Serves the agent and reaps children until the condition holds, or a deadline passes.
  void wait_until(const std::function<bool()>& condition, Instant deadline) {
    while (true) {
      signalfd_siginfo ignored{};
      while (::read(child_exits_.get(), &ignored, sizeof ignored) > 0) {
      }
      has_children_ = reap_children(on_reaped_);
      exchange_with_agent();
      if (!paused_at_ && (condition() || Clock::now() >= std::min(deadline, kill_at_))) return;
      const short sending = outbox_.empty() ? 0 : POLLOUT;
      std::array<pollfd, 2> watched{
          {{socket_, static_cast<short>(POLLIN | sending), 0}, {child_exits_.get(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(),
             static_cast<int>((stopping_ && !paused_at_ ? look_interval : 250ms).count()));
    }
  }

  void exchange_with_agent() {
    if (!outbox_.empty()) {
      const ssize_t sent = ::write(socket_, outbox_.data(), outbox_.size());
      if (sent > 0) outbox_.erase(0, static_cast<std::size_t>(sent));
    }
    KeeperOrder order{};
    ssize_t count = 0;
    while ((count = ::read(socket_, &order, sizeof order)) > 0) obey(order);
    if (count == 0 || errno != EAGAIN) {
      stop_within(0ms);
    } else if (!paused_at_ && Clock::now() > lease_end_ && Clock::now() < kill_at_) {
      if (!stopping_ && ::getppid() == agent_) ::kill(agent_, SIGKILL);
      stop_within(0ms);
    }
  }

  void obey(const KeeperOrder& order) {
    switch (order.kind) {
      case KeeperOrder::Kind::lease:
        lease_end_ = Clock::now() + order.time;
        break;
      case KeeperOrder::Kind::stop:
        stop_within(order.time);
        break;
      case KeeperOrder::Kind::signal:
        for (const auto& [pid, rank] : running_) ::kill(pid, order.value);
        break;
      case KeeperOrder::Kind::respawn:
        if (!stopping_) start_rank(order.local_rank, order.value);
        break;
      case KeeperOrder::Kind::kill:
        for (const auto& [pid, rank] : running_) {
          if (rank == order.local_rank) ::kill(-pid, SIGKILL);
        }
        break;
      case KeeperOrder::Kind::pause:
        paused_at_ = paused_at_.value_or(Clock::now());
        signal_groups(SIGSTOP, [](const Descendant&) { return true; });
        report({KeeperReport::Kind::paused});
        break;
      case KeeperOrder::Kind::resume:
        if (paused_at_ && stopping_) kill_at_ += Clock::now() - *paused_at_;
        paused_at_.reset();
        signal_groups(SIGCONT, [](const Descendant&) { return true; });
        break;
    }
  }

  /// A grace does not run while the ranks are paused, but an order without one ends the pause.
  void stop_within(Duration grace) {
    stopping_ = true;
    kill_at_ = std::min(kill_at_, paused_at_.value_or(Clock::now()) + grace);
    if (grace == 0ms) paused_at_.reset();
  }

  void report(const KeeperReport& news) {
    outbox_.append(reinterpret_cast<const char*>(&news), sizeof news);
  }

  const KeeperTask& task_;
  int socket_;
  pid_t agent_;
  Descriptor child_exits_;
  std::map<pid_t, std::uint32_t> running_;
  std::set<pid_t> groups_;
  bool has_children_ = true;
  bool stopping_ = false;
  Instant kill_at_ = Instant::max();
  Instant lease_end_;
  std::optional<Instant> paused_at_;
  int signal_sent_ = 0;
  std::string outbox_;
  OnReaped on_reaped_ = [this](pid_t child, int wait_status, std::uint64_t peak_bytes) {
    if (const auto rank = running_.extract(child)) {
      report({KeeperReport::Kind::exited, rank.mapped(), wait_status, signal_sent_, peak_bytes});
      // What a pool's worker leaves behind would hold the GPU that its successor needs.
      if (!task_.reused.empty() && !stopping_ && groups_.erase(child) > 0) ::kill(-child, SIGKILL);
    }
  };
};

}  // namespace

pid_t fork_keeper(const KeeperTask& task, const Descriptor& socket) {
  const pid_t agent = ::getpid();
  const pid_t keeper = ::fork();
  if (keeper < 0) throw_errno("cannot fork");
  if (keeper > 0) return keeper;
  // The child must never return into the agent's code; if it aborts, the agent cleans up.
  [&]() noexcept {
    ::setsid();
    adopt_orphans();
    take_own_name();
    std::set<int> kept(task.descriptors.begin(), task.descriptors.end());
    kept.insert(task.reused.begin(), task.reused.end());
    kept.insert(socket.get());
    close_all_but(std::move(kept));
    Keeper(task, socket.get(), agent).run();
  }();
  ::_exit(0);
}

}  // namespace trun
