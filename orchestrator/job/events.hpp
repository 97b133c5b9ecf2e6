// What goes into the job's state machine, and what comes out.
#pragma once

#include "orchestrator/job/status.hpp"
#include "transport/agent_messages.hpp"

namespace trun {

namespace event {

struct Begin {};
/// Comes several times a second; every deadline is judged on it.
struct Tick {
  bool reader_is_behind = false;  ///< So ranks may be held back.
};
struct Connected {
  HostIndex host;
};
/// The connection could not be made, or has ended.
struct Disconnected {
  HostIndex host;
  std::string reason;
};
struct Received {
  HostIndex host;
  FromAgent message;
};
/// A signal to the launcher. SIGPIPE stands for a stdout that nobody reads any more, and
/// SIGCONT for the end of a Suspend.
struct Signalled {
  int signal;
};
/// `trun stop`. Unlike a signal, a second one does not skip the grace.
struct StopAsked {};
struct StacksAsked {};
/// The launcher cannot go on, through no fault of a host or rank.
struct LauncherFailed {
  std::string reason;
};

}  // namespace event

using Event =
    std::variant<event::Begin, event::Tick, event::Connected, event::Disconnected, event::Received,
                 event::Signalled, event::LauncherFailed, event::StopAsked, event::StacksAsked>;

enum class Tone : std::uint8_t { note, warning, error };

namespace action {

struct Connect {
  HostIndex host;
};
struct Disconnect {
  HostIndex host;
};
struct Send {
  std::vector<HostIndex> hosts;
  ToAgent message;
};
struct SendFiles {
  HostIndex host;
  std::vector<std::uint32_t> files;
};
/// An attempt's plan is final and its ranks are about to start.
struct OpenStreams {};
struct Print {
  HostIndex host;
  Output output;
};
struct ReadStdin {
  std::uint32_t bytes;
};
struct Say {
  Tone tone;
  std::string text;
};

/// The attempt is over, and another is to follow.
struct RecordAttempt {
  JobStatus status;
};
struct ShowStacks {
  std::string text;
  bool save = false;
};
/// The hosts are paused; the launcher is to stop itself.
struct Suspend {};
}  // namespace action

using Action = std::variant<action::Connect, action::Disconnect, action::Send, action::SendFiles,
                            action::OpenStreams, action::Print, action::ReadStdin, action::Say,
                            action::RecordAttempt, action::ShowStacks, action::Suspend>;
using Actions = std::vector<Action>;

}  // namespace trun
