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

/// `what` is like "gpu=index,name".
[[nodiscard]] std::vector<std::string> gpu_query_command(std::string_view what);
/// The rows that have that many fields.
[[nodiscard]] std::vector<std::vector<std::string>> parse_gpu_rows(std::string_view output,
                                                                   std::size_t fields);

}  // namespace trun
