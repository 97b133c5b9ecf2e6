#include "worker/core/last_error.hpp"

#include <utility>

namespace {

struct LastError {
  std::string message;
  std::vector<int> ranks;
};

/// This is a plain pointer, because `exit` destroys the thread's objects before the program's
/// statics, and their destructors may still make a call that fails.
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

trun_status trun::worker::fail(const Error& error) {
  last_error() = {error.text(), {error.ranks().begin(), error.ranks().end()}};
  return status_of(error);
}

const char* trun_error_message() { return last_error().message.c_str(); }

const int* trun_error_ranks(size_t* count) {
  const std::vector<int>& ranks = last_error().ranks;
  *count = ranks.size();
  return ranks.data();
}
