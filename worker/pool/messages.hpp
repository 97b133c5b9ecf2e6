// The protocol between a pool's driver and its workers. A message travels as a parcel: its fields,
// then a body of the user's bytes, which is never copied into the fields.
#pragma once

#include "transport/protocol/wire.hpp"

namespace trun::pool {

using WorkerIndex = std::uint32_t;
using TaskId = std::uint64_t;  ///< Ids rise in the order of submission, over all calls.
using CallId = std::uint64_t;  ///< Each `map` or `imap` has one, counted from 1.

inline constexpr std::uint32_t protocol_version = 1;

/// This limits one payload, result or shared value. Both ends hold it whole.
inline constexpr std::size_t body_bytes_max = std::size_t{4} << 30;
inline constexpr std::size_t key_bytes_max = std::size_t{16} << 10;
inline constexpr std::size_t fields_bytes_max = 2 * key_bytes_max;

/// A worker's first message. Fields are only ever added, so that any version can be told apart.
struct Hello {
  std::uint32_t version = protocol_version;
  std::string token{};
  WorkerIndex worker = 0;
  std::uint32_t generation = 0;
  bool shares_memory = false;  ///< It knows SharedAwaited and SharedAnswer.
  TRUN_FIELDS(version, token, worker, generation, shares_memory)
};

enum class Ending : std::uint8_t {
  returned,
  raised,   ///< The task failed by itself, and another attempt would fail too.
  crashed,  ///< The task's process was killed, so it earns another attempt.
  lost,     ///< No worker lived to answer. Only the scheduler uses this.
};

/// Answers the oldest Assignment, before the next one begins. The body is the result.
struct Done {
  TaskId task = 0;
  Ending ending = Ending::returned;
  std::uint64_t microseconds = 0;
  TRUN_FIELDS(task, ending, microseconds)
};

/// These tasks waited behind a long task, and will not run here.
struct GivenBack {
  std::vector<TaskId> tasks{};
  TRUN_FIELDS(tasks)
};

/// The worker begins no more tasks, and exits once the driver has hung up.
struct Retiring {
  TRUN_FIELDS()
};

/// Comes before the first Assignment of a call. The body is the shared value.
struct SharedValue {
  CallId call = 0;
  TRUN_FIELDS(call)
};

/// Where a worker keeps a shared value for the others on its host.
struct SharedPlace {
  std::string path{};  ///< This is empty if it could not keep it.
  std::string name{};  ///< The path is a link, and its target has this name.
  TRUN_FIELDS(path, name)
};

/// Stands for a SharedValue. The call's tasks wait until a SharedAnswer has brought the value.
struct SharedAwaited {
  CallId call = 0;
  TRUN_FIELDS(call)
};

/// Without a place, the body is the value, and the worker answers with SharedHeld.
struct SharedAnswer {
  CallId call = 0;
  std::optional<SharedPlace> place{};
  TRUN_FIELDS(call, place)
};

struct SharedHeld {
  CallId call = 0;
  SharedPlace place{};
  TRUN_FIELDS(call, place)
};

/// The worker could not open the place, and needs the value itself.
struct SharedWanted {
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

using FromWorker = std::variant<Hello, Done, GivenBack, Retiring, SharedHeld, SharedWanted>;
using ToWorker = std::variant<SharedValue, Forget, Assignment, SharedAwaited, SharedAnswer>;

}  // namespace trun::pool
