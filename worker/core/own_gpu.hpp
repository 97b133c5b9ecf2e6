#pragma once

#include "transport/rendezvous_client.hpp"

namespace trun::worker {

struct OwnGpu {
  int index = 0;     ///< As CUDA numbers it in this process.
  std::string name;  ///< Equal for the ranks of a job that NCCL would find on one GPU.
};

/// The first GPU that the plan gave this rank. With `ask_driver`, a rank without one looks itself.
[[nodiscard]] std::optional<OwnGpu> find_own_gpu(const RankIdentity& identity, bool ask_driver);

}  // namespace trun::worker
