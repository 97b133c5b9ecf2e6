// The protocol between an agent and its keeper. The first message lists the folders that the keeper
// removes at its end, and the second is a KeeperTask. Orders and reports follow, and most of them
// are the launcher's own messages, passed on.
#pragma once

#include <variant>

#include "transport/protocol/agent/lease.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {

/// What the ranks of one role have in common.
struct KeeperRole {
  std::string program{};
  std::vector<std::string> arguments{};
  Variables environment{};
  std::string generation_variable{};
  bool respawns = false;
  std::uint32_t local_rank_place =
      0;  ///< Unless it is 0, --local_rank=N goes there among the arguments.
  TRUN_FIELDS(program, arguments, environment, generation_variable, respawns, local_rank_place)
};

struct KeeperRank {
  std::uint32_t role = 0;  ///< This is an index into KeeperTask::roles.
  Variables variables{};   ///< These win over the role's.
  std::vector<std::uint32_t> cpus{};
  /// The keeper inherits these descriptors under the same numbers. A -1 means none.
  std::int32_t in = -1;
  std::int32_t out = -1;
  std::int32_t err = -1;
  std::int32_t pmi = -1;
  TRUN_FIELDS(role, variables, cpus, in, out, err, pmi)
};

struct KeeperTask {
  Rank first_rank{};
  std::vector<KeeperRole> roles{};
  std::vector<KeeperRank> ranks{};
  std::string folder{};
  std::string job_program{};           ///< Errors name this program, even if a wrapper runs it.
  std::vector<std::int32_t> claims{};  ///< The keeper inherits these sockets, and holds them.
  TRUN_FIELDS(first_rank, roles, ranks, folder, job_program, claims)

  [[nodiscard]] const KeeperRank& entry_of(Rank rank) const { return ranks.at(rank - first_rank); }
  [[nodiscard]] const KeeperRole& role_of(Rank rank) const { return roles.at(entry_of(rank).role); }
};

/// Lets the ranks run until `end`. No rank starts before the first lease, and the keeper answers
/// each with KeeperAlive. The time is absolute, so an order that was held up grants nothing.
struct KeeperLease {
  Duration end{};  ///< This is counted from the epoch of the host's steady clock.
  TRUN_FIELDS(end)
};

struct KeeperAlive {
  TRUN_FIELDS()
};

using KeeperOrder = std::variant<KeeperLease, Stop, SendSignal, Pause, Respawn, KillRank>;
using KeeperReport = std::variant<KeeperAlive, Started, Respawned, RankExited, Pause, Finished>;

}  // namespace trun
