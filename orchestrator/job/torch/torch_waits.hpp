// Finds the rank that PyTorch's collectives are waiting for.
#pragma once

#include "orchestrator/job/status.hpp"
#include "orchestrator/job/torch/torch_view.hpp"

namespace trun {

struct TorchWait {
  WaitingStatus status;
  bool is_mismatch = false;
  bool is_unsure = false;  ///< A rank that matters has not listed its groups.
};

/// Begins at the longest wait, and follows it through the groups to ranks that wait for nobody.
[[nodiscard]] std::optional<TorchWait> find_torch_wait(const Plan& plan, const TorchView& view);

}  // namespace trun
