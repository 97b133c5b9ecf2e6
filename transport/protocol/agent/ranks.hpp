// The messages that start a host's ranks, stop them, and tell how they ended.
#pragma once

#include "transport/protocol/agent/role.hpp"
#include "transport/protocol/frames.hpp"
#include "transport/protocol/rank.hpp"

namespace trun {

struct TerminalSize {
  std::uint16_t rows = 24;
  std::uint16_t columns = 80;
  TRUN_FIELDS(rows, columns)
};

/// How ranks are tied to CPUs. `automatic` means `numa` for a rank with a GPU, and else `none`.
enum class Binding : std::uint8_t { automatic, numa, core, none };

/// Tells a host to serve PyTorch's store.
struct StoreOrder {
  std::uint16_t port = 0;
  std::vector<std::string> listen_on{};
  std::vector<std::string> admitted{};  ///< Only callers at these addresses are served.
  TRUN_FIELDS(port, listen_on, admitted)
};

/// What is particular to one rank of a Start.
struct RankStart {
  std::uint32_t role = 0;  ///< This is an index into Start::roles.
  Variables variables{};
  std::vector<std::uint32_t> gpus{};  ///< The numbers are nvidia-smi's.
  TRUN_FIELDS(role, variables, gpus)
};

/// Begins an attempt on a host, and is answered by Started. Where variables clash, a rank's own
/// win, then its role's, then `variables`, then the host's, and last `defaults`.
struct Start {
  std::uint32_t attempt = 0;
  std::uint32_t world_size = 1;
  Rank first_rank{};
  std::vector<Role> roles{};
  std::vector<RankStart> ranks{};
  Variables variables{};
  Variables defaults{};
  std::optional<Rank> stdin_rank{};
  std::optional<TerminalSize> terminal{};
  std::uint32_t output_credit = 0;  ///< Each stream may have this many bytes in flight.
  Binding binding = Binding::automatic;
  std::optional<StoreOrder> store{};
  std::string process_mapping{};  ///< PMI reports this. It is empty if it would be too long.
  std::vector<std::uint32_t> ranks_per_host{};  ///< PMIx reports this.
  bool hooks_python = false;
  bool passes_local_rank = false;
  /// If each role is a world of its own, this has a Start for each, with that world's ranks, its
  /// variables and its store. `ranks` then lists their ranks in turn.
  std::vector<Start> worlds{};
  TRUN_FIELDS(attempt, world_size, first_rank, roles, ranks, variables, defaults, stdin_rank,
              terminal, output_credit, binding, store, process_mapping, ranks_per_host,
              hooks_python, passes_local_rank, worlds)

  [[nodiscard]] bool has(Rank rank) const {
    return rank >= first_rank && rank - first_rank < ranks.size();
  }
  [[nodiscard]] Rank rank_at(std::uint32_t local_rank) const {
    return Rank{first_rank + local_rank};
  }
  [[nodiscard]] const Role& role_of(Rank rank) const {
    return roles.at(ranks.at(rank - first_rank).role);
  }
};

/// Carries an encoded message of one world's rendezvous or store, in which ranks have that world's
/// numbers. A job with one world sends such messages bare.
struct InWorld {
  std::uint32_t world = 0;
  Lane lane = Lane::control;
  std::string message{};
  TRUN_FIELDS(world, lane, message)
};

/// With a problem, the rank after the last pid could not be started, and no later one was tried.
struct Started {
  std::vector<std::int32_t> pids{};
  std::optional<Error> problem{};
  TRUN_FIELDS(pids, problem)
};

struct RankExited {
  Rank rank{};
  std::int32_t wait_status = 0;
  std::int32_t signal_sent = 0;  ///< trun last sent it this signal: 0, SIGTERM or SIGKILL.
  std::string stderr_tail{};     ///< A failed rank has its error file here, or its stderr's end.
  std::uint64_t peak_bytes = 0;
  bool out_of_memory = false;  ///< The OOM killer has just struck on its host.
  bool left_mpi_open = false;  ///< The rank called MPI_Init, and not MPI_Finalize.
  TRUN_FIELDS(rank, wait_status, signal_sent, stderr_tail, peak_bytes, out_of_memory, left_mpi_open)
};

/// The rank has called MPI_Abort, or cannot go on with MPI. The agent kills it.
struct RankAborted {
  Rank rank{};
  std::int32_t code = 1;
  std::string stderr_tail{};
  std::string reason{};  ///< If the fault is trun's, this continues a sentence about the rank.
  TRUN_FIELDS(rank, code, stderr_tail, reason)
};

/// Something that the user should know of the host's ranks. Several hosts may say the same.
struct HostWarning {
  std::string text{};
  TRUN_FIELDS(text)
};

/// Starts a rank again after its exit, and is answered by Respawned.
struct Respawn {
  Rank rank{};
  std::uint32_t generation = 0;
  TRUN_FIELDS(rank, generation)
};

/// If the pid is 0, the RankExited that says why follows at once.
struct Respawned {
  Rank rank{};
  std::int32_t pid = 0;
  TRUN_FIELDS(rank, pid)
};

/// Kills one rank with its process group.
struct KillRank {
  Rank rank{};
  TRUN_FIELDS(rank)
};

/// Sends a signal to each rank's own process.
struct SendSignal {
  std::int32_t signal = 0;
  TRUN_FIELDS(signal)
};

/// Ends the attempt on the host, and is answered by Finished. A second one can shorten the grace.
struct Stop {
  Duration grace{};
  bool checks_gpus = false;  ///< If so, the agent looks whether a GPU explains the failure.
  TRUN_FIELDS(grace, checks_gpus)
};

/// The last message of an attempt. Its processes are gone, and all their output has been sent.
struct Finished {
  static constexpr Lane lane = Lane::bulk;
  std::vector<std::int32_t> survivors{};  ///< Even SIGKILL did not end these processes.
  TRUN_FIELDS(survivors)
};

}  // namespace trun
