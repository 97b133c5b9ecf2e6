#pragma once

#include "transport/frames.hpp"
#include "worker/pool/messages.hpp"

namespace trun::pool {

using HostIndex = std::uint32_t;

/// A task, as the driver holds it until it has an outcome.
struct Task {
  TaskId id = 0;
  CallId call = 0;
  std::uint64_t index = 0;  ///< Within its call.
  SharedBytes payload{};
  std::optional<std::string> key{};
  std::optional<HostIndex> pin{};
  std::uint32_t attempts = 0;  ///< Those that began and did not finish.
  std::uint32_t crashes = 0;   ///< Those of them that count against `--retries`.
};

struct Outcome {
  std::uint64_t index = 0;
  Ending ending = Ending::returned;
  std::string body{};  ///< For a lost task, the reason.
  std::string host{};
  std::uint32_t attempts = 0;
  double seconds = 0;  ///< Of the last attempt.
  bool timed_out = false;
};

}  // namespace trun::pool
