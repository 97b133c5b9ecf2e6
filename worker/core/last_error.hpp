// Turns exceptions into the statuses and messages of the C ABI.
#pragma once

#include "worker/core/status.hpp"

namespace trun::worker {

/// Keeps the failure for trun_error_message and trun_error_ranks, and returns its status.
trun_status fail(const Error& error);

/// Runs the body of a function of the C ABI, which no exception may leave.
trun_status guarded(const auto& action) noexcept {
  try {
    action();
    return TRUN_OK;
  } catch (const std::exception& thrown) {
    return fail(as_error(thrown));
  }
}

}  // namespace trun::worker
