#include "tests/sim/simulated_keeper.hpp"

#include <csignal>

namespace trun::sim {
namespace {

KeeperTask task_for(const Start& start) {
  KeeperTask task{.first_rank = start.first_rank};
  for (const Role& role : start.roles) {
    task.roles.push_back({.respawns = role.on_exit == OnExit::respawn});
  }
  for (const RankStart& rank : start.ranks) task.ranks.push_back({.role = rank.role});
  return task;
}

}  // namespace

SimulatedKeeper::SimulatedKeeper(World& world, const Start& start, SimulatedRanks& ranks,
                                 std::function<void(HostEvent)> tell_agent, Deed kill_agent)
    : world_(world),
      ranks_(ranks),
      tell_agent_(std::move(tell_agent)),
      kill_agent_(std::move(kill_agent)),
      task_(task_for(start)) {}

void SimulatedKeeper::post(KeeperEvent event) {
  const bool is_exit = std::holds_alternative<keeper_event::Reaped>(event);
  (is_exit ? exits_ : orders_).push_back(std::move(event));
  process_.wake_at(world_.now() + 1ms, [this] { tick(); });
}

void SimulatedKeeper::kill() {
  if (!process_.is_alive()) return;
  process_.kill();
  ranks_.signal_all(SIGKILL);
  tell_agent_(host_event::KeeperExited{SIGKILL});
}

void SimulatedKeeper::tick() {
  for (const KeeperEvent& order : std::exchange(orders_, {})) step(order);
  reap();
  step(keeper_event::Tick{.has_children = !ranks_.empty()});
  if (machine_.is_done()) {
    process_.kill();
    tell_agent_(host_event::KeeperExited{0});
    return;
  }
  process_.wake_at(std::max(machine_.next_tick(), world_.now() + 1ms), [this] { tick(); });
}

void SimulatedKeeper::reap() {
  for (const KeeperEvent& exit : std::exchange(exits_, {})) step(exit);
}

void SimulatedKeeper::step(const KeeperEvent& event) {
  const std::vector<KeeperAction> actions = machine_.step(event, world_.now());
  machine_.check_invariants();
  for (const KeeperAction& action : actions) perform(action);
}

void SimulatedKeeper::perform(const KeeperAction& action) {
  namespace act = keeper_action;
  const auto handlers = Overloaded{
      [&](const act::StartRank& start) {
        step(keeper_event::RankStarted{start.rank, ranks_.start(start.rank)});
      },
      [&](const act::SignalRank& send) { ranks_.signal(send.pid, send.signal); },
      [&](const act::KillGroup& kill) { ranks_.signal(kill.group, SIGKILL); },
      [&](const act::TerminateGroups& terminate) {
        for (const ProcessId group : terminate.groups) ranks_.signal(group, SIGTERM);
      },
      [&](const act::SignalDescendants& send) { ranks_.signal_all(send.signal); },
      [&](const act::KillDescendants&) {
        ranks_.signal_all(SIGKILL);
        reap();
        step(keeper_event::Cleared{});
      },
      [&](const act::KillAgent&) { kill_agent_(); },
      [&](const act::Tell& tell) { tell_agent_(host_event::Reported{tell.report}); },
  };
  std::visit(handlers, action);
}

}  // namespace trun::sim
