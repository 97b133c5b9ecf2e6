// The keeper is the parent of a host's ranks. It and the agent watch each other, and whichever
// outlives the other ends the job's processes. It runs no event loop and reads no network, so that
// as little as possible can go wrong in it.

#pragma once

#include <cstdint>
#include <functional>

#include "transport/clock.hpp"
#include "transport/descriptor.hpp"
#include "transport/process.hpp"

namespace trun {

struct KeeperOrder {
  enum class Kind : std::uint8_t { lease, stop, signal, pause, resume, respawn, kill };
  Kind kind;
  Duration time{};  ///< Until SIGKILL, for `lease` and `stop`.
  int value = 0;    ///< The signal, or the generation of a rank that is started again.
  std::uint32_t local_rank = 0;
};

struct KeeperReport {
  enum class Kind : std::uint8_t { started, not_started, exited, survived, paused };
  Kind kind;
  std::uint32_t local_rank = 0;
  std::int32_t value = 0;  ///< By kind: the pid, the errno, the wait status, the pid.
  std::int32_t signal_sent = 0;
  std::uint64_t peak_bytes = 0;
};

struct KeeperTask {
  std::uint32_t rank_count;
  std::function<Command(std::uint32_t local_rank, int generation)> command_of;
  std::vector<int> descriptors;  ///< Those that the commands use.
  std::vector<int> reused{};     ///< Likewise, but kept open for ranks that are started again.
  std::string scratch_folder;    ///< Removed at the end.
  /// Unless it is renewed, the agent then counts as dead, and the ranks are killed.
  Duration lease;
};

/// Forks the keeper, which starts the ranks in order and exits 0 once no descendant is left.
/// Orders and reports travel over `socket` as raw structs. The caller must have only one thread.
[[nodiscard]] pid_t fork_keeper(const KeeperTask& task, const Descriptor& socket);

}  // namespace trun
