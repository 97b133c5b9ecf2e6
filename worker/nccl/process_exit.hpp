// What must happen to NCCL when a process exits without closing its Worker.
#pragma once

#include "worker/core/device.hpp"

namespace trun::worker {

/// Finishes `device` if the process exits with status 0, because NCCL may still hold data that
/// other ranks need. It stops the device's threads with `stop` in any case. Call this after NCCL
/// has started: the CUDA runtime then ends later than this runs.
void end_at_exit(Device& device, std::function<void()> stop);
void forget_at_exit(Device& device);

/// Takes the error of a queued call that the program never got. The program may have used the
/// call's wrong result, so it must not exit with status 0.
void fail_at_exit(const Error& error);

}  // namespace trun::worker
