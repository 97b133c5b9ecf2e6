#pragma once

#include <functional>

#include "transport/agent_messages.hpp"

namespace trun {

/// Queues the message and returns; no handler runs from inside it.
using SendToLauncher = std::function<void(const FromAgent&)>;

}  // namespace trun
