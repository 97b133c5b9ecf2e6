#pragma once

#include <span>

#include "transport/error.hpp"
#include "worker/core/operation.hpp"

namespace trun::worker {

/// Keeps the failure for trun_error_message and trun_error_ranks, and returns its status.
trun_status fail(trun_status status, std::string message, std::span<const Rank> ranks = {});

/// The body of a function of the C ABI, which no exception may leave.
trun_status guarded(const auto& action) noexcept {
  try {
    action();
    return TRUN_OK;
  } catch (Fault& fault) {
    return fail(fault.status, std::move(fault.message), fault.ranks);
  } catch (const UsageError& error) {
    return fail(TRUN_ERROR_USAGE, error.what());
  } catch (const std::exception& error) {
    return fail(TRUN_ERROR_SYSTEM, error.what());
  }
}

}  // namespace trun::worker
