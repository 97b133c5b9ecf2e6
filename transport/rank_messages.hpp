// The protocol between a rank and its agent. Programs keep the version that they were linked with,
// so nothing here may change: add messages at the end of a variant, and raise the version.
#pragma once

#include "transport/wire.hpp"

namespace trun {

using Rank = std::uint32_t;

inline constexpr std::uint32_t rank_protocol_version = 1;

/// All the payloads of one collective together: the launcher holds them in memory.
inline constexpr std::size_t payload_bytes_max = std::size_t{256} << 20;
inline constexpr std::size_t collective_name_bytes_max = 256;
/// Room for the payloads and the fields around them.
inline constexpr std::size_t message_bytes_max = payload_bytes_max + (std::size_t{32} << 20);

/// The first message of a rank. The agent answers only to refuse.
struct RankHello {
  std::uint32_t version = rank_protocol_version;
  std::string token{};
  Rank rank = 0;
  TRUN_FIELDS(version, token, rank)
};

/// From `allgather` on, every rank gets every payload. `join` is the making of a Worker.
enum class Collective : std::uint8_t {
  barrier,
  broadcast,
  gather,
  allgather,
  join,
  consensus,
  pmi
};

/// How far a Worker has come. The ranks' Workers that were made together are one group.
struct Position {
  std::uint64_t group = 0;    ///< Zero for a caller that is no Worker.
  std::uint64_t entered = 0;  ///< The collectives on buffers that it has begun.
  bool operator==(const Position&) const = default;
  TRUN_FIELDS(group, entered)
};

/// What all ranks must agree on in one collective.
struct Signature {
  Collective collective = Collective::barrier;
  std::string name{};
  Rank root = 0;
  std::uint32_t world_size = 0;
  bool operator==(const Signature&) const = default;
  TRUN_FIELDS(collective, name, root, world_size)
};

/// Answered by Payloads, if this rank gets any, and then by a Verdict.
struct Call {
  Signature signature{};
  std::optional<Duration> timeout{};  ///< The job's if absent; zero is none.
  std::string payload{};
  Position position{};
  TRUN_FIELDS(signature, timeout, payload, position)
};

enum class CallStatus : std::uint8_t { ok, timeout, mismatch, peer_gone, refused, unfit };

struct Verdict {
  CallStatus status = CallStatus::ok;
  std::string message{};
  std::vector<Rank> ranks{};  ///< Those at fault: absent, differing or gone.
  TRUN_FIELDS(status, message, ranks)
};

/// For all but the root of a broadcast, the root's payload; for a gather, every rank's in order.
struct Payloads {
  std::vector<std::string> items{};
  TRUN_FIELDS(items)
};

/// Buffers pass between the ranks themselves, so a Worker tells the launcher only of trouble and of
/// its end. A wait is answered by an Alarm if it cannot or must not go on.
struct Report {
  enum class Kind : std::uint8_t {
    waiting,
    resumed,
    cut_off,   ///< A wait that cannot end by itself; `verdict` is the rank's own explanation.
    failed,    ///< The rank has raised `verdict`, and the Worker goes on.
    closed,    ///< After `position.entered` whole collectives; with `verdict` if that broke it.
    vanished,  ///< From the agent: the connection ended without `closed`.
    progress,  ///< It has finished a call on buffers; sent a few times a second at most.
  };
  Kind kind = Kind::waiting;
  Position position{};
  std::uint64_t serial = 0;  ///< Of the wait.
  std::string description{};
  std::optional<Rank> peer{};  ///< The one that it needs next.
  bool only_peer = false;      ///< The call is a send or a receive.
  Duration waited{};
  std::optional<Duration> timeout{};  ///< As in Call.
  Verdict verdict{};
  TRUN_FIELDS(kind, position, serial, description, peer, only_peer, waited, timeout, verdict)
};
inline constexpr std::size_t report_bytes_max = std::size_t{64} << 10;

struct Alarm {
  std::uint64_t serial = 0;
  Verdict verdict{};
  TRUN_FIELDS(serial, verdict)
};

// ---- A pool. Its driver says hello as rank 0; its workers need not call at all. ----

/// From the driver. An order for an earlier generation than the worker's present one is ignored.
struct PoolOrder {
  enum class Kind : std::uint8_t {
    watch,    ///< Send PoolNews of every worker now, and of each change from here on.
    ready,    ///< The worker has started well. One that keeps ending before that is given up.
    replace,  ///< Kill it. A worker that ends, for whatever reason, is started again.
  };
  Kind kind = Kind::watch;
  std::uint32_t worker = 0;
  std::uint32_t generation = 0;
  TRUN_FIELDS(kind, worker, generation)
};

/// From the driver, a few times a second at most, for the progress bar and `trun status`.
struct PoolCounts {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t running = 0;
  std::optional<std::uint64_t> total{};  ///< Of all calls so far; absent while an input is lazy.
  TRUN_FIELDS(succeeded, failed, running, total)
};

struct PoolWorker {
  enum class State : std::uint8_t {
    started,
    ended,  ///< The next generation follows.
    gone,   ///< For good: it cannot start, or its host is lost.
  };
  std::uint32_t worker = 0;
  std::uint32_t generation = 0;
  State state = State::started;
  std::string host{};
  std::string reason{};  ///< Unless started: how it ended, with the end of its stderr.
  TRUN_FIELDS(worker, generation, state, host, reason)
};

struct PoolNews {
  std::vector<PoolWorker> workers{};
  TRUN_FIELDS(workers)
};

using FromRank = std::variant<RankHello, Call, Report, PoolOrder, PoolCounts>;
using ToRank = std::variant<Verdict, Payloads, Alarm, PoolNews>;

}  // namespace trun
