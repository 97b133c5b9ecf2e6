// What goes into the agent's state machine, and what comes out.
#pragma once

#include "orchestrator/agent/keeper/messages.hpp"
#include "transport/protocol/agent/messages.hpp"

namespace trun {

namespace host_event {

/// Comes at HostMachine::next_tick.
struct Tick {};
struct Received {
  ToAgent message;
};
struct LauncherGone {};
/// The host's voter allows ranks to run until then.
struct Capped {
  Instant limit;
};
struct Signalled {
  int signal;
};
/// Answers a StartRanks that could not even start a keeper.
struct StartFailed {
  Error problem;
};
struct Reported {
  KeeperReport report;
};
/// Comes after the keeper's last report.
struct KeeperExited {
  int wait_status;
};
/// Answers KillDescendants.
struct Cleared {
  std::vector<std::int32_t> survivors{};
};
/// Answers CheckGpus.
struct GpusChecked {
  GpuTroubles found{};
};

}  // namespace host_event

namespace host_action {

struct Send {
  FromAgent message;
};
/// Passes on a message that needs no ranks, such as a survey or a part of a file.
struct Prepare {
  ToAgent message;
};
/// Opens the attempt's streams and ports, and starts its keeper.
struct StartRanks {
  Start start;
};
/// Passes on a message for the attempt's streams and ports.
struct Serve {
  ToAgent message;
};
struct OrderKeeper {
  KeeperOrder order;
};
/// Adds what the host knows about a rank's end, such as its last words, and sends the message.
struct ReportExit {
  RankExited exited;
};
/// Kills the keeper and every other process below the agent.
struct KillDescendants {};
/// Looks at what has happened to the GPUs since the survey.
struct CheckGpus {};
/// Sends the output that is left, and closes the attempt's streams and ports.
struct CloseAttempt {};
/// Closes the connection. From now on, the ranks' output is read and dropped.
struct DropLauncher {};
/// Ends the agent, once the connection has taken what was sent or has been dropped.
struct Exit {};

}  // namespace host_action

using HostEvent = std::variant<host_event::Tick, host_event::Received, host_event::LauncherGone,
                               host_event::Signalled, host_event::StartFailed, host_event::Reported,
                               host_event::KeeperExited, host_event::Cleared,
                               host_event::GpusChecked, host_event::Capped>;
using HostAction =
    std::variant<host_action::Send, host_action::Prepare, host_action::StartRanks,
                 host_action::Serve, host_action::OrderKeeper, host_action::ReportExit,
                 host_action::KillDescendants, host_action::CloseAttempt, host_action::DropLauncher,
                 host_action::Exit, host_action::CheckGpus>;
using HostActions = std::vector<HostAction>;

}  // namespace trun
