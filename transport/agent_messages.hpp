// The protocol between the launcher and an agent. Both are the same build, so it has no version.
#pragma once

#include "transport/frames.hpp"
#include "transport/rank_messages.hpp"

namespace trun {

using Variables = std::map<std::string, std::string>;
/// A host's place in the host list.
using HostIndex = std::uint32_t;

enum class Stream : std::uint8_t { out, err };
inline constexpr std::size_t stream_count = 2;

/// Why a job cannot start on a host.
struct Problem {
  std::int32_t exit_status = exit_status::host;
  std::string text{};
  TRUN_FIELDS(exit_status, text)
};

// ---- Before the start ----

/// A file, link or folder under the launcher's folder.
struct ProjectFile {
  std::string path{};          ///< Relative to that folder, with no "..".
  std::uint32_t argument = 0;  ///< Where the command names it, if it does.
  std::uint64_t size = 0;
  std::uint32_t mode = 0;  ///< With its type, as stat gives it.
  std::string digest{};    ///< Of a file's content; for a link, its target.
  TRUN_FIELDS(path, argument, size, mode, digest)
};

struct Project {
  std::string folder{};              ///< The launcher's current folder.
  std::string work_folder{};         ///< NAME-HASH, for a host that needs copies.
  std::vector<ProjectFile> files{};  ///< Those that the command names.
  bool sync = false;
  TRUN_FIELDS(folder, work_folder, files, sync)
};

/// The first message: what the job is. Answered by Facts. It comes again before each later plan.
struct Survey {
  std::string job_id{};
  std::string token{};
  HostIndex host = 0;
  Duration host_timeout{};
  Duration orphan_grace{};  ///< For a stop that the agent decides on alone.
  std::vector<std::string> command{};
  Project project{};
  std::string workdir{};
  Variables search_paths{};  ///< Their entries go ahead of the host's own, where they exist.
  Variables variables{};
  std::string address{};  ///< From the host list, to be resolved on the host.
  bool find_gpus = false;
  bool answer_probes = false;
  std::uint32_t round = 0;
  bool is_restart = false;             ///< Then a copy that was edited since the start is no error.
  std::vector<std::string> wrapper{};  ///< Words that go before the command, once that is found.
  bool is_pool = false;
  TRUN_FIELDS(is_pool, wrapper, round, is_restart, job_id, token, host, host_timeout, orphan_grace,
              command, project, workdir, search_paths, variables, address, find_gpus, answer_probes)
};

struct Gpu {
  std::uint32_t index = 0;  ///< As nvidia-smi numbers it.
  std::string uuid{};
  std::string pci{};  ///< Its address, as nvidia-smi prints it.
  TRUN_FIELDS(index, uuid, pci)
};

struct InterfaceAddress {
  std::string interface{};
  std::string address{};
  std::uint8_t prefix_length = 0;
  std::uint32_t megabits = 0;  ///< Of a physical link; 0 for a virtual one, or if unknown.
  bool carries_ssh = false;
  std::uint16_t probe_port = 0;  ///< 0 if nothing answers probes there.
  TRUN_FIELDS(interface, address, prefix_length, megabits, carries_ssh, probe_port)
};

struct Facts {
  std::vector<Problem> problems{};
  std::vector<std::string> notes{};
  std::uint32_t cores = 1;
  std::vector<Gpu> gpus{};
  std::optional<std::string> gpu_mask{};  ///< The host's own CUDA_VISIBLE_DEVICES.
  std::vector<InterfaceAddress> addresses{};
  std::string listed_address{};  ///< Survey::address as a number.
  std::string network_stack{};   ///< Equal for hosts that share a loopback interface.
  std::uint16_t free_port = 0;
  bool needs_copy = false;
  std::uint32_t round = 0;        ///< The survey's.
  std::uint16_t second_port = 0;  ///< Free too, for JAX.
  TRUN_FIELDS(second_port, round, problems, notes, cores, gpus, gpu_mask, addresses, listed_address,
              network_stack, free_port, needs_copy)
};

struct ProbeTarget {
  HostIndex host = 0;
  std::string address{};
  std::uint16_t port = 0;
  TRUN_FIELDS(host, address, port)
};

/// Answered by a ProbeResult for each target.
struct Probe {
  std::vector<ProbeTarget> targets{};
  TRUN_FIELDS(targets)
};

struct ProbeResult {
  ProbeTarget target{};
  std::string failure{};  ///< Empty if that very host answered.
  TRUN_FIELDS(target, failure)
};

/// Answered by FilesWanted if the work folder is out of date, and in the end by Staged.
struct Stage {
  static constexpr Lane lane = Lane::bulk;
  std::vector<ProjectFile> files{};
  TRUN_FIELDS(files)
};

struct FilesWanted {
  std::vector<std::uint32_t> files{};
  TRUN_FIELDS(files)
};

struct FileChunk {
  static constexpr Lane lane = Lane::bulk;
  std::uint32_t file = 0;
  std::string bytes{};
  bool last = false;
  TRUN_FIELDS(file, bytes, last)
};

struct Staged {
  std::optional<Problem> problem{};
  std::string folder{};
  std::uint32_t copied = 0;
  std::uint32_t removed = 0;
  std::vector<std::string> set_aside{};  ///< What was in the way, and is not as trun left it.
  TRUN_FIELDS(problem, folder, copied, removed, set_aside)
};

// ---- Ranks ----

struct TerminalSize {
  std::uint16_t rows = 24;
  std::uint16_t columns = 80;
  TRUN_FIELDS(rows, columns)
};

/// `automatic` is `numa` for a rank with a GPU, else `none`.
enum class Binding : std::uint8_t { automatic, numa, core, none };

/// For the host that is to serve PyTorch's store.
struct StoreOrder {
  std::uint16_t port = 0;
  std::vector<std::string> listen_on{};
  std::vector<std::string> admitted{};  ///< The addresses of the job's hosts.
  TRUN_FIELDS(port, listen_on, admitted)
};

/// Answered by Started.
struct Start {
  Rank first_rank = 0;
  Variables variables{};
  Variables defaults{};  ///< Each applies unless the variable is set already.
  std::vector<Variables> rank_variables{};
  std::optional<Rank> stdin_rank{};
  std::optional<TerminalSize> terminal{};
  std::uint32_t output_credit = 0;  ///< Bytes, for each stream.
  std::uint32_t attempt = 0;
  bool is_pool = false;  ///< Then rank 0 is the driver, and the others can be replaced.
  bool terminal_for_rank_0 = true;
  std::vector<std::vector<std::uint32_t>> rank_gpus{};  ///< As nvidia-smi numbers them.
  Binding binding = Binding::automatic;
  std::optional<StoreOrder> store{};
  std::uint32_t world_size = 1;
  std::string process_mapping{};  ///< PMI's; empty if it would be too long.
  TRUN_FIELDS(binding, store, world_size, process_mapping, rank_gpus, is_pool, terminal_for_rank_0,
              attempt, first_rank, variables, defaults, rank_variables, stdin_rank, terminal,
              output_credit)
};

/// With a problem, the rank after the last pid could not be started, and no later one was tried.
struct Started {
  std::vector<std::int32_t> pids{};
  std::optional<Problem> problem{};
  TRUN_FIELDS(pids, problem)
};

struct RankExited {
  Rank rank = 0;
  std::int32_t wait_status = 0;
  std::int32_t signal_sent = 0;  ///< The last that trun sent to end it: 0, SIGTERM or SIGKILL.
  std::string last_words{};      ///< After a failure: the end of its stderr, or its error file.
  std::uint64_t peak_bytes = 0;
  bool out_of_memory = false;  ///< The OOM killer has just struck there.
  bool left_mpi_open = false;  ///< It called MPI_Init, and not MPI_Finalize.
  TRUN_FIELDS(rank, wait_status, signal_sent, last_words, peak_bytes, out_of_memory, left_mpi_open)
};

/// Ends the attempt on the host; a second one can shorten the grace. Answered by Finished.
struct Stop {
  Duration grace{};
  TRUN_FIELDS(grace)
};

/// No attempt follows: the agent exits once it has no ranks.
struct Dismiss {
  TRUN_FIELDS()
};

/// For each rank's own process.
struct SendSignal {
  std::int32_t signal = 0;
  TRUN_FIELDS(signal)
};

/// Stops or continues the ranks and the lease. The agent returns it once they are stopped.
struct Pause {
  bool paused = false;
  TRUN_FIELDS(paused)
};

/// Answered by Stacks, unless the attempt ends first.
struct AskStacks {
  TRUN_FIELDS()
};

struct RankStack {
  Rank rank = 0;
  std::string source{};  ///< "py-spy", "gdb" or "/proc".
  /// A line each, the innermost first, with nothing particular to a process.
  std::string frames{};
  TRUN_FIELDS(rank, source, frames)
};

struct Stacks {
  std::vector<RankStack> ranks{};
  TRUN_FIELDS(ranks)
};

/// The agent has begun to stop its ranks without being asked.
struct Leaving {
  std::string reason{};
  TRUN_FIELDS(reason)
};

/// The last message of an attempt: its processes are gone and all their output is sent.
struct Finished {
  static constexpr Lane lane = Lane::bulk;
  std::vector<std::int32_t> survivors{};  ///< Those that even SIGKILL did not end.
  TRUN_FIELDS(survivors)
};

/// Sent by the agent and returned by the launcher, which renews the lease from `sent` on.
struct Heartbeat {
  Duration sent{};  ///< Since the agent began.
  TRUN_FIELDS(sent)
};

// ---- Output and input. Empty bytes end a stream. ----

struct Output {
  static constexpr Lane lane = Lane::bulk;
  Rank rank = 0;
  Stream stream = Stream::out;
  std::string bytes{};
  TRUN_FIELDS(rank, stream, bytes)
};

/// What a message takes from its host's credit. The fixed part bounds the memory of tiny ones.
[[nodiscard]] inline std::uint32_t credit_cost(const Output& output) {
  return static_cast<std::uint32_t>(output.bytes.size()) + 128;
}

struct OutputCredit {
  Stream stream = Stream::out;
  std::uint32_t bytes = 0;
  TRUN_FIELDS(stream, bytes)
};

struct Input {
  static constexpr Lane lane = Lane::bulk;
  std::string bytes{};
  std::uint32_t attempt = 0;
  TRUN_FIELDS(bytes, attempt)
};

struct InputCredit {
  std::uint32_t bytes = 0;
  TRUN_FIELDS(bytes)
};

// ---- The rendezvous ----

/// A rank's call as its agent numbers it, so that a late answer cannot reach a later call.
struct Ticket {
  Rank rank = 0;
  std::uint64_t serial = 0;
  TRUN_FIELDS(rank, serial)
};

struct Arrival {
  Ticket ticket{};
  Call call{};
  TRUN_FIELDS(ticket, call)
};

struct Arrivals {
  static constexpr Lane lane = Lane::collective;
  std::vector<Arrival> arrivals{};
  TRUN_FIELDS(arrivals)
};

/// The caller went away before the answer came.
struct Withdrawal {
  static constexpr Lane lane = Lane::collective;
  Ticket ticket{};
  TRUN_FIELDS(ticket)
};

/// The payloads for the Release that follows.
struct ReleasePayloads {
  static constexpr Lane lane = Lane::collective;
  Payloads payloads{};
  TRUN_FIELDS(payloads)
};

struct Release {
  static constexpr Lane lane = Lane::collective;
  std::vector<Ticket> tickets{};
  Verdict verdict{};
  TRUN_FIELDS(tickets, verdict)
};

struct RankReport {
  Rank rank = 0;
  Report report{};
  TRUN_FIELDS(rank, report)
};

struct RankAlarm {
  Rank rank = 0;
  std::uint64_t group = 0;
  Alarm alarm{};
  TRUN_FIELDS(rank, group, alarm)
};

struct RankUsage {
  Rank rank = 0;
  std::uint32_t cpu_percent = 0;
  std::uint64_t memory_bytes = 0;
  std::optional<std::uint32_t> gpu_percent{};  ///< Of its GPUs, whoever uses them.
  std::optional<std::uint64_t> gpu_memory_bytes{};
  TRUN_FIELDS(rank, cpu_percent, memory_bytes, gpu_percent, gpu_memory_bytes)
};

/// Every few seconds.
struct Usage {
  std::vector<RankUsage> ranks{};
  TRUN_FIELDS(ranks)
};

// ---- Programs that know nothing of trun ----

/// The rank has called MPI_Abort, or its PMI barrier has failed. It waits to be killed.
struct RankAborted {
  Rank rank = 0;
  std::int32_t code = 1;
  std::string last_words{};
  TRUN_FIELDS(rank, code, last_words)
};

/// From the host of PyTorch's store, when it changes.
struct StoreState {
  std::uint64_t joins = 0;  ///< Clients that have come in init_process_group.
  bool has_clients = false;
  std::string refused{};  ///< The first address that was turned away.
  bool operator==(const StoreState&) const = default;
  TRUN_FIELDS(joins, has_clients, refused)
};

/// The store cannot tell its clients' ranks, but their hosts can. Answered by StoreClients.
struct AskStoreClients {
  std::uint16_t port = 0;
  TRUN_FIELDS(port)
};

struct StoreClients {
  std::vector<Rank> ranks{};
  TRUN_FIELDS(ranks)
};

// ---- Outside a job ----

/// Answered by Inspection.
struct Inspect {
  TRUN_FIELDS()
};

struct GpuState {
  std::uint32_t index = 0;
  std::string model{};
  std::uint64_t used_bytes = 0;
  std::uint64_t total_bytes = 0;
  std::vector<std::string> users{};  ///< Each like "ada (python, pid 12)".
  TRUN_FIELDS(index, model, used_bytes, total_bytes, users)
};

/// Texts are empty for what the host lacks.
struct Inspection {
  double asked_at = 0;  ///< By the host's calendar clock, as is the next.
  double answered_at = 0;
  std::string user{};
  std::string cpu{};
  std::vector<GpuState> gpus{};
  std::string driver{};
  std::string nccl{};
  std::string python{};
  std::uint64_t disk_bytes = 0;  ///< Free, at home.
  std::uint64_t shm_bytes = 0;
  std::uint64_t open_files = 0;  ///< The soft limits that ranks get.
  std::uint64_t locked_bytes = 0;
  std::uint64_t processes = 0;
  bool has_rdma = false;
  TRUN_FIELDS(asked_at, answered_at, user, cpu, gpus, driver, nccl, python, disk_bytes, shm_bytes,
              open_files, locked_bytes, processes, has_rdma)
};

/// Removes uploaded binaries that nothing runs. Answered by Swept.
struct Sweep {
  Duration older_than{};
  TRUN_FIELDS(older_than)
};

struct Swept {
  std::uint32_t files = 0;
  std::uint64_t bytes = 0;
  TRUN_FIELDS(files, bytes)
};

// ---- A pool ----

/// Answered by Respawned.
struct Respawn {
  Rank rank = 0;
  std::uint32_t generation = 0;
  TRUN_FIELDS(rank, generation)
};

/// Without a pid, the RankExited that says why follows at once.
struct Respawned {
  Rank rank = 0;
  std::int32_t pid = 0;
  TRUN_FIELDS(rank, pid)
};

struct KillRank {
  Rank rank = 0;
  TRUN_FIELDS(rank)
};

using ToAgent =
    std::variant<Survey, Probe, Stage, FileChunk, Start, Stop, Heartbeat, OutputCredit, Input,
                 ReleasePayloads, Release, RankAlarm, Dismiss, SendSignal, Pause, AskStacks,
                 Respawn, KillRank, PoolNews, Inspect, Sweep, AskStoreClients>;
using FromAgent =
    std::variant<Facts, ProbeResult, FilesWanted, Staged, Started, RankExited, Leaving, Finished,
                 Heartbeat, Output, InputCredit, Arrivals, Withdrawal, RankReport, Pause, Stacks,
                 Respawned, PoolOrder, PoolCounts, Usage, Inspection, Swept, RankAborted,
                 StoreState, StoreClients>;

struct Encoded {
  Lane lane;
  SharedBytes bytes;
};

[[nodiscard]] Encoded encode_to_agent(const ToAgent& message);
[[nodiscard]] Encoded encode_from_agent(const FromAgent& message);
[[nodiscard]] ToAgent decode_to_agent(std::string_view bytes);
[[nodiscard]] FromAgent decode_from_agent(std::string_view bytes);

/// Makes one visitor of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace trun
