// What can be said of a job from outside: the content of its record.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport/agent_messages.hpp"
#include "transport/rank_messages.hpp"

namespace trun {

/// Of a job, and of a rank.
enum class State : std::uint8_t {
  starting,
  running,
  restarting,
  stopping,
  succeeded,
  failed,
  stopped,
  lost
};

[[nodiscard]] inline bool has_ended(State state) { return state >= State::succeeded; }

enum class FailureKind : std::uint8_t { rank, timeout, host, usage, interrupted };

struct Failure {
  FailureKind kind = FailureKind::rank;
  int exit_code = 1;
  std::string reason;  ///< Its first line stands alone.
  std::optional<Rank> rank{};
  std::optional<std::string> host{};
};

[[nodiscard]] inline std::string_view first_line(std::string_view reason) {
  return reason.substr(0, reason.find('\n'));
}

struct RankStatus {
  std::string host;
  State state = State::starting;
  std::optional<int> pid{};
  std::optional<int> exit_code{};
  // These change too often to count as a revision; a running launcher tells the latest.
  std::string tail{};  ///< The end of its output.
  std::optional<Instant> last_output{};
  std::optional<RankUsage> usage{};
};

struct WaitingStatus {
  std::string name;
  std::string description;
  Duration waited{};
  std::vector<Rank> missing;
};

struct JobStatus {
  State state = State::starting;
  std::optional<int> exit_code;
  std::uint32_t attempt = 0;
  std::vector<RankStatus> ranks;
  std::optional<WaitingStatus> waiting;
  std::optional<Failure> failure;
  std::optional<Failure> restarted_after;  ///< What ended the attempt before this one.
  bool suspended = false;
  std::optional<PoolCounts> tasks;  ///< Of a pool.
};

}  // namespace trun
