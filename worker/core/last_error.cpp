#include "worker/core/last_error.hpp"

#include <utility>

namespace {

struct LastError {
  std::string message;
  std::vector<int> ranks;
};

/// A plain pointer, because `exit` destroys the thread's objects before the program's statics, and
/// their destructors may still make a call that fails.
thread_local LastError* kept = nullptr;

LastError& last_error() {
  struct Owner {
    ~Owner() { delete std::exchange(kept, nullptr); }
  };
  if (kept == nullptr) {
    kept = new LastError;
    thread_local const Owner owner;
  }
  return *kept;
}

}  // namespace

trun_status trun::worker::fail(trun_status status, std::string message,
                               std::span<const Rank> ranks) {
  last_error() = {std::move(message), {ranks.begin(), ranks.end()}};
  return status;
}

const char* trun_error_message() { return last_error().message.c_str(); }

const int* trun_error_ranks(size_t* count) {
  const std::vector<int>& ranks = last_error().ranks;
  *count = ranks.size();
  return ranks.data();
}
