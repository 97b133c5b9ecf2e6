// Finds a host's GPUs for the plan, through nvidia-smi.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "transport/protocol/agent/gpu.hpp"

namespace trun {

/// Returns the command that lists a host's GPUs, whatever CUDA_VISIBLE_DEVICES says.
[[nodiscard]] std::vector<std::string> gpu_query_command();

/// Reads that command's output, passing over lines that describe no GPU.
[[nodiscard]] std::vector<Gpu> parse_gpu_list(std::string_view output);

}  // namespace trun
