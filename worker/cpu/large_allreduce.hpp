// The allreduce for data that is too large to travel with the handshake.
#pragma once

#include "worker/cpu/fabric.hpp"
#include "worker/cpu/flow.hpp"

namespace trun::worker {

/// Reduces on two levels, chunk by chunk. Within a host, each lane's rank combines its slice of the
/// chunk through shared memory; the same lanes of all hosts then form a ring. One chunk's ring runs
/// while the host works on the next chunk and hands out the last.
void large_allreduce(Fabric& fabric, Flow& flow, const BufferCall& request);

}  // namespace trun::worker
