// What goes into the job's state machine, and what comes out.
#pragma once

#include "orchestrator/job/status.hpp"
#include "transport/protocol/agent/messages.hpp"

namespace trun {

namespace event {

struct Begin {
  WallTime time = 0;
  std::set<HostIndex> silent_hosts{};  ///< This means the same as SilentHosts.
};
/// Comes several times a second; every deadline is judged on it.
struct Tick {
  bool reader_is_behind = false;  ///< If so, ranks may be silent only because they are held back.
  bool has_open_input = false;    ///< The user has named a rank with --stdin, and may still type.
};
/// The launch machine has slept. Its steady clock does not count that time.
struct Slept {
  Duration length;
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
/// This comes from `trun stop`. Unlike a signal, a second one does not skip the grace.
struct StopAsked {};
struct StacksAsked {};
/// The launcher cannot go on, through no fault of a host or rank.
struct LauncherFailed {
  std::string reason;
};

/// The job's host list has grown.
struct HostsAdded {};
/// A head knows from its voters which hosts do not answer.
struct SilentHosts {
  std::set<HostIndex> hosts;
};

}  // namespace event

using Event =
    std::variant<event::Begin, event::Tick, event::Connected, event::Disconnected, event::Received,
                 event::Signalled, event::LauncherFailed, event::StopAsked, event::StacksAsked,
                 event::Slept, event::HostsAdded, event::SilentHosts>;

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
/// Every host is ready, and is to get a StartVoter.
struct HandOver {
  struct Ready {
    HostIndex host;
    UseSource endpoint;
    JobFolder folder;
  };
  std::vector<Ready> hosts;
};
}  // namespace action

using Action = std::variant<action::Connect, action::Disconnect, action::Send, action::OpenStreams,
                            action::Print, action::ReadStdin, action::Say, action::RecordAttempt,
                            action::ShowStacks, action::Suspend, action::HandOver>;
using Actions = std::vector<Action>;

}  // namespace trun
