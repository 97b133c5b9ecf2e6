// The protocol between a rank and its agent. Programs keep the library that they were linked with,
// so it may only grow. A field may be appended to a message that is no field of another one. A new
// message goes at the end of its variant, and raises the version.
#pragma once

#include <array>

#include "transport/protocol/rank.hpp"
#include "transport/protocol/wire.hpp"

namespace trun {

inline constexpr std::uint32_t rank_protocol_version = 1;

/// This limits all payloads of one collective together, because the launcher holds them in memory.
inline constexpr std::size_t payload_bytes_max = std::size_t{256} << 20;
inline constexpr std::size_t collective_name_bytes_max = 256;
/// A message has room for the payloads and the fields around them.
inline constexpr std::size_t message_bytes_max = payload_bytes_max + (std::size_t{32} << 20);

/// The first message of a rank. The agent answers only to refuse.
struct RankHello {
  std::uint32_t version = rank_protocol_version;
  std::string token{};
  Rank rank{};
  TRUN_FIELDS(version, token, rank)
};

/// From `allgather` to `pmi`, every rank gets every payload. `join` is the making of a Worker.
enum class Collective : std::uint8_t {
  barrier,
  broadcast,
  gather,
  allgather,
  join,
  consensus,
  pmi,
  checkpoint  ///< This is a barrier that lasts until the checkpoint folder has been copied.
};

/// How far a Worker has come. The ranks' Workers that were made together are one group.
struct Position {
  std::uint64_t group = 0;    ///< This is zero for a caller that is no Worker.
  std::uint64_t entered = 0;  ///< The Worker has begun this many collectives on buffers.
  bool operator==(const Position&) const = default;
  TRUN_FIELDS(group, entered)
};

/// What all ranks must agree on in one collective.
struct Signature {
  Collective collective = Collective::barrier;
  std::string name{};
  Rank root{};
  std::uint32_t world_size = 0;
  bool operator==(const Signature&) const = default;
  TRUN_FIELDS(collective, name, root, world_size)
};

/// A rank's part in a collective. It is answered by Payloads, if this rank gets any, and then by a
/// CallResult.
struct Call {
  Signature signature{};
  std::optional<Duration> timeout{};  ///< The job's applies if absent; zero means none.
  std::string payload{};
  Position position{};
  TRUN_FIELDS(signature, timeout, payload, position)
};

enum class CallStatus : std::uint8_t { ok, timeout, mismatch, peer_gone, refused, unfit };

struct CallResult {
  CallStatus status = CallStatus::ok;
  std::string message{};
  std::vector<Rank> ranks{};  ///< These ranks are absent, differing or gone.
  TRUN_FIELDS(status, message, ranks)
};

/// A broadcast gives the root's payload to all other ranks. A gather gives every rank's payload, in
/// order.
struct Payloads {
  std::vector<std::string> items{};
  TRUN_FIELDS(items)
};

/// What a rank can wait in, apart from a Call. Ranks also send the first nine to each other.
enum class OperationKind : std::uint8_t {
  allreduce,
  broadcast,
  reduce,
  allgather,
  reduce_scatter,
  alltoall,
  send,
  recv,
  sendrecv,
  nccl_start,
  loader,
  synchronize,
};

/// Returns the `name` that `trun status --json` gives to a wait, so these words cannot change.
[[nodiscard]] constexpr std::string_view name_of(OperationKind kind) {
  constexpr std::array<std::string_view, 12> names{
      "allreduce", "broadcast", "reduce",   "allgather", "reduce_scatter",  "alltoall",
      "send",      "recv",      "sendrecv", "NCCL's",    "ShuffleLoader's", "synchronize"};
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names[index] : "";
}

/// Buffers pass between the ranks themselves, so a Worker tells the launcher only of trouble and of
/// its end. A wait is answered by an Alarm if it cannot or must not go on.
struct Report {
  enum class Kind : std::uint8_t {
    waiting,
    resumed,
    cut_off,  ///< The wait cannot end by itself. `result` is the rank's own explanation.
    failed,   ///< The rank has raised `result`, and the Worker goes on.
    /// The Worker closed after `position.entered` collectives. `result` says what broke it, if
    /// anything did.
    closed,
    vanished,  ///< The agent sends this if the connection ended without `closed`.
    progress,  ///< A call on buffers has finished. This is sent a few times a second at most.
  };
  Kind kind = Kind::waiting;
  Position position{};
  std::uint64_t serial = 0;    ///< Each wait has a new number.
  std::string description{};   ///< This is for people, and nothing may be decided by it.
  std::optional<Rank> peer{};  ///< The rank needs this one next.
  bool only_peer = false;      ///< The call is a send or a receive.
  Duration waited{};
  std::optional<Duration> timeout{};  ///< This means the same as in Call.
  CallResult result{};
  /// Every wait names its operation, except that trun 0.1's library sends neither of these fields.
  std::optional<OperationKind> operation{};
  /// The rank waits for its GPU, which may be busy with earlier work for any length of time.
  bool on_gpu = false;
  bool have_all_entered = false;  ///< The rank knows that every rank has begun this collective.
  /// The rank will repeat this report, with the same serial, for as long as the wait lasts.
  std::optional<Duration> repeats_after{};
  /// The GPU has done the work that was before this call on its stream. It may be unknown.
  std::optional<bool> has_gpu_arrived{};
  /// With `resumed`: the rank's GPU has finished the `position.entered` collectives that it queued.
  bool has_finished = false;
  TRUN_FIELDS(kind, position, serial, description, peer, only_peer, waited, timeout, result,
              operation, on_gpu, have_all_entered, repeats_after, has_gpu_arrived, has_finished)
};
inline constexpr std::size_t report_bytes_max = std::size_t{64} << 10;

struct Alarm {
  std::uint64_t serial = 0;
  CallResult result{};
  TRUN_FIELDS(serial, result)
};

// ---- A pool. Its driver says hello as rank 0; its workers need not call at all. ----

/// The driver sends this. An order for an earlier generation than the worker's present one is
/// ignored.
struct PoolOrder {
  enum class Kind : std::uint8_t {
    watch,    ///< Send PoolNews of every worker now, and of each change from here on.
    ready,    ///< The worker has started well. One that keeps ending before that is given up.
    replace,  ///< Kill it. A worker that ends, for whatever reason, is started again.
    worked,   ///< The worker has finished its first task.
  };
  Kind kind = Kind::watch;
  std::uint32_t worker = 0;
  std::uint32_t generation = 0;
  TRUN_FIELDS(kind, worker, generation)
};

/// The driver sends this a few times a second at most, for the progress bar and `trun status`.
struct PoolCounts {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t running = 0;
  /// The total covers all calls so far. It is absent while the length of an input is unknown.
  std::optional<std::uint64_t> total{};
  TRUN_FIELDS(succeeded, failed, running, total)
};

struct PoolWorker {
  enum class State : std::uint8_t {
    started,
    ended,  ///< The next generation follows.
    gone,   ///< It is gone for good, because it cannot start or its host is lost.
  };
  std::uint32_t worker = 0;
  std::uint32_t generation = 0;
  State state = State::started;
  std::string host{};
  /// Unless the worker has started, this says how it ended, with the end of its stderr.
  std::string reason{};
  TRUN_FIELDS(worker, generation, state, host, reason)
};

struct PoolNews {
  std::vector<PoolWorker> workers{};
  TRUN_FIELDS(workers)
};

using FromRank = std::variant<RankHello, Call, Report, PoolOrder, PoolCounts>;
using ToRank = std::variant<CallResult, Payloads, Alarm, PoolNews>;

}  // namespace trun
