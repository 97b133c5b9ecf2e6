// Turns the keeper's task into processes.
#pragma once

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "orchestrator/agent/keeper/messages.hpp"

namespace trun {

/// Owns the descriptors that the keeper has inherited for the ranks.
class RankStarter {
 public:
  /// `task` must outlive this. Every inherited descriptor is closed, except those that the task
  /// names, `socket`, and the standard streams. Those stay open so that the launcher sees its
  /// connection end only after the clean-up.
  RankStarter(const KeeperTask& task, int socket);

  /// Closes the keeper's copies of the rank's descriptors, unless the rank may be started again.
  [[nodiscard]] Spawned start(Rank rank, std::uint32_t generation);

 private:
  const KeeperTask& task_;
  std::map<int, Descriptor> descriptors_;
};

/// Returns the descriptors that a rank has.
[[nodiscard]] std::vector<int> descriptors_of(const KeeperRank& rank);

}  // namespace trun
