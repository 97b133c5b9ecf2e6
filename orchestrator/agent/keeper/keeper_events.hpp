// What goes into the keeper's state machine, and what comes out.
#pragma once

#include <set>

#include "orchestrator/agent/keeper/messages.hpp"

namespace trun {

using ProcessId = std::int32_t;

namespace keeper_event {

/// Follows each round of orders and exits, and comes at KeeperMachine::next_tick at the latest.
struct Tick {
  bool has_children = false;
  /// A process is left in one of KeeperMachine::awaited_groups.
  bool has_awaited_process = false;
};
struct Ordered {
  KeeperOrder order;
};
struct AgentGone {};
/// One of the next two answers StartRank before any other event comes.
struct RankStarted {
  Rank rank;
  ProcessId pid;
};
struct RankNotStarted {
  Rank rank;
  Error problem;
};
/// A child has exited. It may be a rank, or an orphan that a rank left.
struct Reaped {
  ProcessId pid;
  int wait_status;
  std::uint64_t peak_bytes = 0;
};
/// Answers KillDescendants.
struct Cleared {
  std::vector<ProcessId> survivors{};
};

}  // namespace keeper_event

namespace keeper_action {

/// The rank leads a process group of its own, whose id is its pid.
struct StartRank {
  Rank rank;
  std::uint32_t generation;
};
struct SignalRank {
  ProcessId pid;
  int signal;
};
struct KillGroup {
  ProcessId group;
};
/// Sends SIGTERM to these process groups.
struct TerminateGroups {
  std::set<ProcessId> groups;
};
struct SignalDescendants {
  int signal;
};
struct KillDescendants {};
struct KillAgent {};
struct Tell {
  KeeperReport report;
};

}  // namespace keeper_action

using KeeperEvent = std::variant<keeper_event::Tick, keeper_event::Ordered, keeper_event::AgentGone,
                                 keeper_event::RankStarted, keeper_event::RankNotStarted,
                                 keeper_event::Reaped, keeper_event::Cleared>;
using KeeperAction =
    std::variant<keeper_action::StartRank, keeper_action::SignalRank, keeper_action::KillGroup,
                 keeper_action::TerminateGroups, keeper_action::SignalDescendants,
                 keeper_action::KillDescendants, keeper_action::KillAgent, keeper_action::Tell>;

}  // namespace trun
