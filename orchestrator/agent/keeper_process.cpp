#include "orchestrator/agent/keeper_process.hpp"

#include "base/process.hpp"
#include "orchestrator/agent/keeper/descendants.hpp"
#include "orchestrator/agent/keeper/keeper.hpp"
#include "orchestrator/agent/keeper/rank_starter.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

constexpr Duration kill_interval = 10ms;

pid_t spawn_keeper(const KeeperTask& task, int socket) {
  Command command{
      .program = own_binary_path(),
      .arguments = {std::string(keeper_name), std::string(keeper_argument), std::to_string(socket)},
      .standard_streams = {0, 1, 2},
      .dies_with_parent = false,
      .kept_descriptors = task.claims};
  command.kept_descriptors.push_back(socket);
  for (const KeeperRank& rank : task.ranks) {
    for (const int number : descriptors_of(rank)) command.kept_descriptors.push_back(number);
  }
  const Spawned keeper = spawn(command);
  if (keeper.error != 0) {
    throw Error(ErrorCode::system, "cannot start the ranks' keeper: " + errno_text(keeper.error));
  }
  return keeper.pid;
}

}  // namespace

KeeperProcess::KeeperProcess(EventLoop& loop, const KeeperTask& task,
                             const std::vector<std::string>& folders, OnEvent on_event)
    : KeeperProcess(loop, task, std::move(on_event), make_socket_pair()) {
  send(encode(folders));
}

KeeperProcess::KeeperProcess(EventLoop& loop, const KeeperTask& task, OnEvent on_event,
                             std::pair<Descriptor, Descriptor> ends)
    : loop_(loop),
      on_event_(std::move(on_event)),
      socket_(std::move(ends.first)),
      watcher_(loop, socket_.descriptor()),
      kill_timer_(loop),
      pid_(spawn_keeper(task, ends.second.get())) {
  loop_.on_child_exit(pid_, [this](int wait_status) {
    pid_ = -1;
    read_reports();
    tell(host_event::KeeperExited{wait_status});
  });
  await_reports();
}

void KeeperProcess::assign(const KeeperTask& task) { send(encode(task)); }

void KeeperProcess::order(const KeeperOrder& order) { send(encode_variant(order)); }

void KeeperProcess::send(const std::string& message) {
  socket_.send(message);
  flush();
}

void KeeperProcess::flush() {
  socket_.flush();
  if (socket_.has_unsent()) watcher_.when_writable([this] { flush(); });
}

void KeeperProcess::await_reports() {
  watcher_.when_readable([this] {
    read_reports();
    if (!socket_.has_ended()) await_reports();
  });
}

void KeeperProcess::read_reports() {
  while (const auto message = socket_.receive()) {
    tell(host_event::Reported{decode_variant<KeeperReport>(*message)});
  }
}

void KeeperProcess::kill_descendants() {
  kill_timer_.start(0ms, [this] { kill_until(Clock::now() + kill_patience); });
}

/// The loop reaps the dead between the rounds.
void KeeperProcess::kill_until(Instant deadline) {
  std::vector<pid_t> left = kill_descendants_once();
  if (!left.empty() && Clock::now() < deadline) {
    kill_timer_.start(kill_interval, [this, deadline] { kill_until(deadline); });
    return;
  }
  read_reports();
  tell(host_event::Cleared{std::move(left)});
}

void KeeperProcess::tell(HostEvent event) {
  if (!is_closed_) on_event_(std::move(event));
}

void KeeperProcess::close() {
  is_closed_ = true;
  kill_timer_.cancel();
  if (pid_ > 0) loop_.forget_child(std::exchange(pid_, -1));
}

}  // namespace trun
