// How the parts of an agent send their messages.
#pragma once

#include <functional>

#include "transport/protocol/agent/messages.hpp"

namespace trun {

/// Queues the message and returns; no handler runs from inside it.
using SendToLauncher = std::function<void(const FromAgent&)>;

}  // namespace trun
