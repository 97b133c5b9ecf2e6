#include "worker/core/status.hpp"

#include <algorithm>

namespace trun::worker {
namespace {

constexpr std::array<std::pair<CallStatus, ErrorCode>, 6> codes_of_results{{
    {CallStatus::timeout, ErrorCode::timeout},
    {CallStatus::mismatch, ErrorCode::mismatch},
    {CallStatus::peer_gone, ErrorCode::peer},
    {CallStatus::peer_gone, ErrorCode::job_gone},
    {CallStatus::refused, ErrorCode::usage},
    {CallStatus::unfit, ErrorCode::backend},
}};

}  // namespace

trun_status status_of(const Error& error) {
  switch (error.code()) {
    case ErrorCode::usage:
      return TRUN_ERROR_USAGE;
    case ErrorCode::timeout:
      return TRUN_ERROR_TIMEOUT;
    case ErrorCode::mismatch:
      return TRUN_ERROR_MISMATCH;
    case ErrorCode::peer:
    case ErrorCode::job_gone:
      return TRUN_ERROR_PEER;
    case ErrorCode::backend:
      return TRUN_ERROR_BACKEND;
    case ErrorCode::interrupted:
      return TRUN_ERROR_INTERRUPTED;
    case ErrorCode::task:
      return TRUN_ERROR_TASK;
    default:
      return TRUN_ERROR_SYSTEM;
  }
}

Error as_error(const std::exception& thrown) {
  const auto* error = dynamic_cast<const Error*>(&thrown);
  return error != nullptr ? *error : Error(ErrorCode::system, thrown.what());
}

Error error_from(CallResult result) {
  for (const auto& [status, code] : codes_of_results) {
    if (status == result.status)
      return {code, std::move(result.message), {}, std::move(result.ranks)};
  }
  return {ErrorCode::system, std::move(result.message), {}, std::move(result.ranks)};
}

CallResult call_result_of(const Error& error) {
  for (const auto& [status, code] : codes_of_results) {
    if (code != error.code()) continue;
    CallResult result{status, error.text().substr(0, report_bytes_max / 4), error.ranks()};
    result.ranks.resize(std::min(result.ranks.size(), report_bytes_max / 2 / sizeof(Rank)));
    return result;
  }
  return {};
}

}  // namespace trun::worker
