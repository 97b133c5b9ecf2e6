#include "worker/core/last_error.hpp"

namespace {

thread_local std::string error_message;
thread_local std::vector<int> error_ranks;

}  // namespace

trun_status trun::worker::fail(trun_status status, std::string message,
                               std::span<const Rank> ranks) {
  error_message = std::move(message);
  error_ranks.assign(ranks.begin(), ranks.end());
  return status;
}

const char* trun_error_message() { return error_message.c_str(); }

const int* trun_error_ranks(size_t* count) {
  *count = error_ranks.size();
  return error_ranks.data();
}
