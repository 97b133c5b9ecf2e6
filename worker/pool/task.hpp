// A pool's task and its outcome.
#pragma once

#include "transport/protocol/frames.hpp"
#include "worker/pool/messages.hpp"

namespace trun::pool {

using HostId = std::uint32_t;

/// A task, as the driver holds it until it has an outcome.
struct Task {
  TaskId id = 0;
  CallId call = 0;
  std::uint64_t index = 0;  ///< The index counts within its call.
  SharedBytes payload{};
  std::optional<std::string> key{};
  std::optional<HostId> pin{};
  std::uint32_t attempts = 0;  ///< This many attempts began and did not finish.
  std::uint32_t crashes = 0;   ///< This many of them count against `--retries`.
};

struct TaskOutcome {
  std::uint64_t index = 0;
  Ending ending = Ending::returned;
  std::string body{};  ///< A lost task has the reason here.
  std::string host{};
  std::uint32_t attempts = 0;
  double seconds = 0;  ///< The last attempt took this long.
  bool timed_out = false;
};

}  // namespace trun::pool
