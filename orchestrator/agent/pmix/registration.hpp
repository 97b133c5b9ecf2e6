// Starts PMIx's server, and tells it what the ranks will ask about their world.
#pragma once

#include <pmix_server.h>

#include "orchestrator/agent/pmix/messages.hpp"

namespace trun::pmix {

/// Afterwards the host's ranks can be served. Throws Error.
void start_server(const World& world, pmix_server_module_t& callbacks);

}  // namespace trun::pmix
