// Reads what the hook in a Python rank says. worker/hook writes it. Nothing here does I/O.
#pragma once

#include "transport/protocol/agent/torch.hpp"

namespace trun {

struct HookAnswer {
  std::int32_t thread =
      0;  ///< Only the first line of the hook's thread has its id, and nothing else.
  bool is_in_group = false;
  TorchState state{};
  std::string store{};  ///< The rank is trying to reach PyTorch's store at this HOST:PORT.
};

/// Returns nothing for a line that is not an answer.
[[nodiscard]] std::optional<HookAnswer> parse_hook_answer(std::string_view line);

/// Returns the main thread's frames in what Python's faulthandler has printed, a line for each.
[[nodiscard]] std::string frames_in_dump(std::string_view dump);

}  // namespace trun
