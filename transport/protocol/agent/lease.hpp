// The messages that keep an agent alive, pause it and end it.
#pragma once

#include "transport/protocol/wire.hpp"

namespace trun {

/// The agent sends this and the launcher echoes it. The echo renews the lease from `sent` on.
/// The launcher may also make up an echo, for a time at which it knows that it heard the agent.
struct Heartbeat {
  Duration sent{};  ///< This is counted from the agent's start.
  TRUN_FIELDS(sent)
};

/// Stops or continues the ranks and the lease. The agent echoes a pause once the ranks are stopped.
struct Pause {
  bool paused = false;
  TRUN_FIELDS(paused)
};

/// Tells the agent that no attempt follows, so it exits once it has no ranks.
struct Dismiss {
  TRUN_FIELDS()
};

/// The scheduler has sent SIGTERM, so the whole job is to stop as if its launcher had got that.
struct Terminated {
  TRUN_FIELDS()
};

/// Tells the launcher that the agent has begun to stop its ranks without being asked.
struct Leaving {
  std::string reason{};
  TRUN_FIELDS(reason)
};

}  // namespace trun
