// The protocol between a pool's driver and its workers. A message travels as a parcel: its fields,
// then a body of the user's bytes, which is never copied into the fields.
#pragma once

#include "transport/wire.hpp"

namespace trun::pool {

using WorkerIndex = std::uint32_t;
using TaskId = std::uint64_t;  ///< Rises in the order of submission, over all calls.
using CallId = std::uint64_t;  ///< Of one `map` or `imap`, from 1.

inline constexpr std::uint32_t protocol_version = 1;

/// One payload, result or shared value. Both ends hold it whole.
inline constexpr std::size_t body_bytes_max = std::size_t{4} << 30;
inline constexpr std::size_t key_bytes_max = std::size_t{16} << 10;
inline constexpr std::size_t fields_bytes_max = 2 * key_bytes_max;

/// A worker's first message. Its fields never change, so that any version can be told apart.
struct Hello {
  std::uint32_t version = protocol_version;
  std::string token{};
  WorkerIndex worker = 0;
  std::uint32_t generation = 0;
  TRUN_FIELDS(version, token, worker, generation)
};

enum class Ending : std::uint8_t {
  returned,
  raised,   ///< The task's own failure, which another attempt would repeat.
  crashed,  ///< The task's process was killed, so it earns another attempt.
  lost,     ///< Only from the scheduler: no worker lived to tell.
};

/// Answers the oldest Assignment, before the next one begins. The body is the result.
struct Done {
  TaskId task = 0;
  Ending ending = Ending::returned;
  std::uint64_t microseconds = 0;
  TRUN_FIELDS(task, ending, microseconds)
};

/// These waited behind a long task, and will not run here.
struct GivenBack {
  std::vector<TaskId> tasks{};
  TRUN_FIELDS(tasks)
};

/// The worker begins no more tasks, and exits once the driver has hung up.
struct Leaving {
  TRUN_FIELDS()
};

/// Comes before the first Assignment of a call. The body is the shared value.
struct Share {
  CallId call = 0;
  TRUN_FIELDS(call)
};

struct Forget {
  CallId call = 0;
  TRUN_FIELDS(call)
};

/// The body is the payload.
struct Assignment {
  TaskId task = 0;
  CallId call = 0;
  std::uint32_t attempt = 0;
  std::optional<std::string> key{};
  TRUN_FIELDS(task, call, attempt, key)
};

using FromWorker = std::variant<Hello, Done, GivenBack, Leaving>;
using ToWorker = std::variant<Share, Forget, Assignment>;

}  // namespace trun::pool
