// What the voters of a submitted job say to each other. All of them are the same build.
#pragma once

#include "orchestrator/hosts/host.hpp"
#include "transport/protocol/agent/files.hpp"

namespace trun {

/// A voter that is started again on the same host is a new one, with a new id.
using VoterId = std::uint64_t;

struct Member {
  VoterId id = 0;
  Host host{};
  UseSource endpoint{};

  [[nodiscard]] bool is_on(const Host& other) const {
    return machine_key(host.name, host.port) == machine_key(other.name, other.port);
  }
  TRUN_FIELDS(id, host, endpoint)
};

/// Of two states, the one with the greater stamp is the newer.
struct StateStamp {
  std::uint64_t term = 0;
  std::uint64_t serial = 0;
  auto operator<=>(const StateStamp&) const = default;
  TRUN_FIELDS(term, serial)
};

/// The one small value that the voters share.
struct SharedState {
  StateStamp stamp{};
  VoterId head = 0;
  std::vector<Member> members{};  ///< A member's position is its host's index in the job.
  std::vector<VoterId> voters{};
  /// While the voters change, this has those from before, and every quorum is needed among both.
  std::vector<VoterId> old_voters{};
  bool is_stopped = false;
  bool has_result = false;
  std::string progress{};  ///< Only the head's launcher reads and writes this.
  TRUN_FIELDS(stamp, head, members, voters, old_voters, is_stopped, has_result, progress)
};

namespace vote {

/// The head sends this to every member, and is answered by an Ack.
struct Ping {
  std::uint64_t term = 0;
  std::int64_t sent =
      0;  ///< Times are nanoseconds on the clock of the voter that first wrote them.
  std::optional<SharedState> state{};
  StateStamp committed{};
  bool is_over = false;  ///< The result counts, and the member may end.
  TRUN_FIELDS(term, sent, state, committed, is_over)
};

/// Promises to vote for nobody until a lease and a grace have passed. It is answered by a Grant.
struct Ack {
  std::uint64_t term = 0;
  std::int64_t ping_sent = 0;
  std::int64_t sent = 0;
  StateStamp stamp{};
  bool wants_stop = false;
  TRUN_FIELDS(term, ping_sent, sent, stamp, wants_stop)
};

/// Lets ranks run on the member's host, for `length` from the sending of its Ack.
struct Grant {
  std::uint64_t term = 0;
  std::int64_t ack_sent = 0;
  Duration length{};
  TRUN_FIELDS(term, ack_sent, length)
};

/// A trial changes nothing, so a voter that is cut off cannot unseat a head when it comes back.
struct Request {
  std::uint64_t term = 0;
  StateStamp stamp{};
  bool is_trial = false;
  TRUN_FIELDS(term, stamp, is_trial)
};

struct Answer {
  std::uint64_t term_asked = 0;
  std::uint64_t own_term = 0;
  bool is_trial = false;
  bool is_granted = false;
  TRUN_FIELDS(term_asked, own_term, is_trial, is_granted)
};

}  // namespace vote

using VoterMessage = std::variant<vote::Ping, vote::Ack, vote::Grant, vote::Request, vote::Answer>;

}  // namespace trun
