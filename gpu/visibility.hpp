#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/agent_messages.hpp"

namespace trun {

struct VisibleGpu {
  std::uint32_t index = 0;  ///< As nvidia-smi numbers it; for a MIG device, its place in the mask.
  std::string name;         ///< How CUDA_VISIBLE_DEVICES is to name it.
};

/// The GPUs that a mask lets through, in its order. As in CUDA, a mask ends at its first entry
/// that names no GPU, and an empty mask hides all.
[[nodiscard]] std::vector<VisibleGpu> visible_gpus(const std::vector<Gpu>& present,
                                                   const std::optional<std::string>& mask);

}  // namespace trun
