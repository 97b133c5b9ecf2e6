#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "transport/agent_messages.hpp"

namespace trun {

/// The command that lists a host's GPUs, whatever CUDA_VISIBLE_DEVICES says.
[[nodiscard]] std::vector<std::string> gpu_query_command();

/// Reads that command's output, passing over lines that describe no GPU.
[[nodiscard]] std::vector<Gpu> parse_gpu_list(std::string_view output);

}  // namespace trun
