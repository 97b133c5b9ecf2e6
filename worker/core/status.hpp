// Converts between Error and the two forms that released programs know: the statuses of the C ABI,
// and the results of the rank protocol.
#pragma once

#include "base/error.hpp"
#include "transport/protocol/rank_messages.hpp"
#include "worker/include/trun/trun.h"

namespace trun::worker {

[[nodiscard]] trun_status status_of(const Error& error);

/// Returns `thrown` itself if it is an Error, and otherwise a system error with its message.
[[nodiscard]] Error as_error(const std::exception& thrown);

/// `result` must be a failure.
[[nodiscard]] Error error_from(CallResult result);
/// Cuts the error to what a Report may hold. The result is `ok` if the protocol has no status for
/// the error.
[[nodiscard]] CallResult call_result_of(const Error& error);

}  // namespace trun::worker
