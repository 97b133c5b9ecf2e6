// The keeper is the parent of a host's ranks. It and the agent watch each other, and whichever
// outlives the other ends the job's processes. It runs no event loop and reads no network, so that
// as little as possible can go wrong in it.
#pragma once

#include <functional>

#include "transport/clock.hpp"
#include "transport/descriptor.hpp"
#include "transport/process.hpp"

namespace trun {

struct KeeperOrder {
  enum class Kind : std::uint8_t { agent_is_alive, stop };
  Kind kind;
  Duration grace{};
};

struct KeeperReport {
  enum class Kind : std::uint8_t { started, not_started, exited, survived };
  Kind kind;
  std::uint32_t local_rank;
  std::int32_t value;  ///< By kind: the pid, the errno, the wait status, the pid.
};

struct KeeperTask {
  std::uint32_t rank_count;
  std::function<Command(std::uint32_t local_rank)> command_of;
  std::vector<int> descriptors;  ///< Those that the commands use.
  std::string scratch_folder;    ///< Removed at the end.
  Duration agent_silence_max;    ///< After this, the agent counts as dead.
};

/// Forks the keeper, which starts the ranks in order and exits 0 once no descendant is left.
/// Orders and reports travel over `socket` as raw structs. The caller must have only one thread.
[[nodiscard]] pid_t fork_keeper(const KeeperTask& task, const Descriptor& socket);

}  // namespace trun
