// Finds the GPU that belongs to this rank.
#pragma once

#include "worker/core/rendezvous_client.hpp"

namespace trun::worker {

struct OwnGpu {
  int index = 0;     ///< This is CUDA's number for it in this process.
  std::string name;  ///< Ranks that NCCL would find on one GPU have equal names.
};

/// Returns the first GPU that the plan gave this rank. If there is none and `ask_driver` is set, it
/// chooses among those that the driver shows.
[[nodiscard]] std::optional<OwnGpu> find_own_gpu(const RankIdentity& identity, bool ask_driver);

}  // namespace trun::worker
