// What can be said of a job from outside: the content of its record.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "orchestrator/hosts/host.hpp"
#include "transport/protocol/agent/inspect.hpp"
#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// Jobs and ranks have the same states.
enum class State : std::uint8_t {
  queued,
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
  std::string tail{};  ///< This is the end of its output.
  std::optional<Instant> last_output{};
  std::optional<RankUsage> usage{};
  std::string role{};  ///< This is empty in an ordinary job.
  std::uint32_t index_in_role = 0;
  std::optional<std::uint32_t> wait_percent{};  ///< It waits this much in PyTorch's collectives.
};

struct WaitingStatus {
  std::string name;
  std::string description;
  Duration waited{};
  std::vector<Rank> missing;
  std::string details{};  ///< Each line tells more, such as where an absent rank is.
};

/// Where a job's ranks have run on one host, and how `trun pull` reaches it.
struct JobFolder {
  Host host;  ///< Of this, only the name and the way to log in are kept.
  std::string path;
  std::int64_t since = 0;  ///< Files changed from then on, by the host's clock, are the job's.
  bool is_work_folder = false;
};

/// Returns a host with nothing but its name and the way to log in.
[[nodiscard]] inline Host login_of(const Host& host) {
  return {host.name, host.is_local, host.user, host.port, host.identity};
}

/// The last generation that was committed.
struct CheckpointStatus {
  std::uint32_t generation = 0;
  WallTime time = 0;
  std::uint64_t bytes = 0;
  std::uint32_t copies = 0;  ///< Each file is on at least this many disks.
  bool is_best_effort = false;
  bool is_announced = false;         ///< The ranks say when a save is over.
  std::vector<JobFolder> holders{};  ///< Each path is a host's data folder.
};

struct QueueStatus {
  std::uint32_t position = 1;  ///< The first in line has 1.
  std::string reason;
  WallTime since = 0;
  bool operator==(const QueueStatus&) const = default;
};

struct JobStatus {
  State state = State::starting;
  std::optional<int> exit_code;
  std::uint32_t attempt = 0;
  std::vector<RankStatus> ranks;
  std::optional<WaitingStatus> waiting;
  std::optional<Failure> failure;
  /// This is set once the attempt has failed and is over. The job may then end for another reason.
  std::optional<Failure> verdict;
  std::optional<Failure> restarted_after;  ///< This ended the attempt before.
  bool suspended = false;
  std::optional<PoolCounts> tasks;  ///< Only a pool has tasks.
  std::vector<JobFolder> folders;   ///< The hosts of the latest attempt come first, in its order.
  /// A submitted job has the host that keeps the logs of each attempt, from the key's on.
  std::map<std::uint32_t, std::string> log_hosts;
  std::string checkpoint_folder;
  std::optional<CheckpointStatus> checkpoint;
  std::optional<QueueStatus> queue;
  std::vector<Rank> stragglers;
  WallTime attempt_started = 0;
  std::uint64_t ticket = 0;  ///< A job that may wait has its ticket's time here.
};

}  // namespace trun
