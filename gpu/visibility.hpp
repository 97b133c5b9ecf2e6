// Interprets CUDA_VISIBLE_DEVICES, which trun calls the mask.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/protocol/agent/gpu.hpp"

namespace trun {

struct VisibleGpu {
  /// This is nvidia-smi's number, or a MIG device's position in the mask.
  std::uint32_t index = 0;
  std::string name;  ///< CUDA_VISIBLE_DEVICES names the GPU by this.

  [[nodiscard]] bool is_mig() const { return name.starts_with("MIG-"); }
  TRUN_FIELDS(index, name)
};

/// Returns the GPUs that a mask lets through, in its order. As in CUDA, a mask ends at its first
/// entry that names no GPU, and an empty mask hides all.
[[nodiscard]] std::vector<VisibleGpu> visible_gpus(const std::vector<Gpu>& present,
                                                   const std::optional<std::string>& mask);

}  // namespace trun
