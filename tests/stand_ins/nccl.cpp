// A libnccl whose ranks exchange files in STAND_IN_FOLDER. Every call is "in progress" at first,
// unless NCCL_COMM_BLOCKING is 1. STAND_IN_FAULT is "RANK:WHAT", where WHAT is init, init-hang,
// call, async, hang, wrong, stuck-end, slow-proxy or slow-link. STAND_IN_PACED gives links a steady
// rate, as real ones have, in place of one that follows the CPUs' load; slow-link lowers that rate.

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/stand_ins/gpu.hpp"
#include "worker/core/operation.hpp"
#include "worker/cpu/small_floats.hpp"

using stand_in::behind;
using stand_in::lock;
using stand_in::require;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

struct ncclComm {
  std::string id;
  int rank;
  int ranks;
  int polls_due = 2;
  ncclResult_t error = ncclSuccess;
  bool finalized = false;
  bool freed = false;
  std::map<int, int> sent{};
  std::map<int, int> received{};
  std::vector<std::string> undelivered{};
};

namespace {

struct Transfer {
  int peer;
  std::byte* data;
  std::size_t bytes;
};

struct Work {
  ncclComm* comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> sends{};
  std::vector<Transfer> receives{};
  std::function<void()> then = [] {};
};

thread_local int group_depth = 0;
thread_local std::map<ncclComm*, Work> grouped;

bool is_blocking() {
  const char* choice = std::getenv("NCCL_COMM_BLOCKING");
  return choice != nullptr && *choice == '1';
}

/// Ends a call on `comm`, which a caller that does not block must then poll to its end.
ncclResult_t begun(ncclComm& comm) {
  comm.polls_due = is_blocking() ? 0 : 2;
  return is_blocking() ? comm.error : ncclInProgress;
}

void deliver(ncclComm& comm) {
  for (const std::string& path : std::exchange(comm.undelivered, {})) {
    std::rename((path + ".new").c_str(), path.c_str());
  }
}

bool has_fault(const ncclComm& comm, const std::string& what) {
  const char* fault = std::getenv("STAND_IN_FAULT");
  return fault != nullptr && fault == std::to_string(comm.rank) + ":" + what;
}

std::string path_of(const ncclComm& comm, int from, int to, int number) {
  const char* folder = std::getenv("STAND_IN_FOLDER");
  require(folder != nullptr, "STAND_IN_FOLDER must be set");
  return folder + ("/" + comm.id) + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" +
         std::to_string(number);
}

bool advance(Work& work) {
  ncclComm& comm = *work.comm;
  if (comm.freed) return true;
  if (has_fault(comm, "async")) comm.error = ncclRemoteError;
  if (has_fault(comm, "hang") || comm.error != ncclSuccess) return false;
  for (const auto& [peer, data, bytes] : std::exchange(work.sends, {})) {
    if (std::getenv("STAND_IN_PACED") != nullptr) {
      ::usleep(static_cast<useconds_t>(has_fault(comm, "slow-link") ? bytes * 2 / 3 : bytes / 4));
    }
    const std::string path = path_of(comm, comm.rank, peer, comm.sent[peer]++);
    std::ofstream(path + ".new").write(reinterpret_cast<char*>(data), std::streamsize(bytes));
    comm.undelivered.push_back(path);
    // A finished kernel has only handed its data to NCCL's proxy thread.
    if (!has_fault(comm, "slow-proxy")) deliver(comm);
  }
  for (; !work.receives.empty(); work.receives.erase(work.receives.begin())) {
    const auto& [peer, data, bytes] = work.receives.front();
    const std::string path = path_of(comm, peer, comm.rank, comm.received[peer]);
    std::ifstream file(path);
    if (!file) return false;
    file.read(reinterpret_cast<char*>(data), std::streamsize(bytes));
    require(file && file.peek() == EOF, "ranks must agree on the size");
    if (has_fault(comm, "wrong")) data[bytes - 1] ^= std::byte{1};
    std::remove(path.c_str());
    ++comm.received[peer];
  }
  work.then();
  return true;
}

void require_ready(const ncclComm* comm) {
  require(!comm->freed && !comm->finalized, "the communicator must be open");
  require(comm->polls_due == 0, "the last call must be polled to its end first");
  require(comm->error == ncclSuccess, "only an abort may follow an error");
}

ncclResult_t submit(Work work) {
  auto held = lock();
  require_ready(work.comm);
  stand_in::require_context();
  if (has_fault(*work.comm, "call")) return work.comm->error = ncclInternalError;
  const ncclResult_t result = begun(*work.comm);
  held.unlock();
  const auto launch = [&] {
    stand_in::enqueue(work.stream, [work]() mutable { return advance(work); });
  };
  // Since 2.23, NCCL launches a non-blocking communicator's work from a new thread.
  is_blocking() ? launch() : std::thread(launch).join();
  return result;
}

/// Destroy waits for the host's other ranks, and abort for the program's own kernels.
void release(ncclComm& comm) {
  stand_in::require_context();  // NCCL would open one on GPU 0.
  while (has_fault(comm, "stuck-end")) ::pause();
  const auto held = lock();
  require(!comm.freed, "a communicator is freed once");
  comm.freed = true;
}

std::size_t bytes_of(std::size_t count, ncclDataType_t type) {
  return count * trun::worker::type_bytes.at(type);
}

template <class T>
void reduce_parts(const T* parts, T* result, std::size_t count, int ranks, ncclRedOp_t op) {
  using Wide = trun::worker::Wide<T>;
  for (std::size_t at = 0; at < count; ++at) {
    auto total = static_cast<Wide>(parts[at]);
    for (int rank = 1; rank < ranks; ++rank) {
      const auto next = static_cast<Wide>(parts[static_cast<std::size_t>(rank) * count + at]);
      if (op == ncclSum || op == ncclAvg) total = static_cast<Wide>(total + next);
      if (op == ncclProd) total = static_cast<Wide>(total * next);
      if (op == ncclMax) total = std::max(total, next);
      if (op == ncclMin) total = std::min(total, next);
    }
    result[at] = T(op == ncclAvg ? static_cast<Wide>(total / static_cast<Wide>(ranks)) : total);
  }
}

/// Every rank gets the result if `root` is -1. Rank r's input starts `r * stride` elements in.
ncclResult_t reduce(const void* input, void* output, std::size_t count, std::size_t stride,
                    ncclDataType_t type, ncclRedOp_t op, int root, Work work) {
  const int ranks = work.comm->ranks;
  const auto all = static_cast<std::size_t>(ranks);
  const std::size_t bytes = bytes_of(count, type);
  const bool gets = root < 0 || root == work.comm->rank;
  const auto parts = std::make_shared<std::vector<std::byte>>(bytes * all);
  std::byte* const from = behind(input, stride == 0 ? bytes : bytes * all);
  for (int peer = 0; peer < ranks; ++peer) {
    const auto index = static_cast<std::size_t>(peer);
    if (root < 0 || root == peer) {
      work.sends.push_back({peer, from + bytes_of(index * stride, type), bytes});
    }
    if (gets) work.receives.push_back({peer, parts->data() + index * bytes, bytes});
  }
  if (!gets) return submit(std::move(work));
  work.then = [=, to = behind(output, bytes)] {
    trun::worker::with_type(static_cast<std::uint8_t>(type), [&]<class T>(T) {
      reduce_parts(reinterpret_cast<T*>(parts->data()), reinterpret_cast<T*>(to), count, ranks, op);
    });
  };
  return submit(std::move(work));
}

Work& group_of(ncclComm* comm, cudaStream_t stream) {
  require(group_depth > 0, "trun puts each send and receive in a group");
  return grouped.try_emplace(comm, Work{comm, stream}).first->second;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an injected error"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return "its details"; }

ncclResult_t ncclGetVersion(int* version) {
  *version = 21403;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  std::snprintf(id->internal, sizeof id->internal, "%d.%d", ::getpid(), ++made);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  stand_in::require_context();
  require(config->magic == 0xcafebeef && config->blocking == 0, "init must not block");
  require(id.internal[0] != '\0', "the id must come from ncclGetUniqueId");
  auto held = lock();
  static auto& all = *new std::deque<ncclComm>;
  *comm = &all.emplace_back(ncclComm{id.internal, rank, ranks});
  if (has_fault(**comm, "init")) (*comm)->error = ncclSystemError;
  std::fprintf(stderr, "stand-in: init of %d ranks\n", ranks);
  const ncclResult_t result = begun(**comm);
  if (!has_fault(**comm, "init-hang")) return result;
  (*comm)->polls_due = INT32_MAX;
  held.unlock();
  while (is_blocking()) ::pause();
  return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const auto held = lock();
  require(!comm->freed, "the communicator must not be freed");
  comm->polls_due = std::max(comm->polls_due - 1, 0);
  *state = comm->polls_due > 0 ? ncclInProgress : comm->error;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const auto held = lock();
  require_ready(comm);
  deliver(*comm);
  comm->finalized = true;
  return begun(*comm);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  require(comm->finalized && comm->polls_due == 0, "a whole finalize comes before destroy");
  release(*comm);
  std::fprintf(stderr, "stand-in: destroyed\n");
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  release(*comm);
  std::fprintf(stderr, "stand-in: aborted\n");
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  require(--group_depth == 0, "groups must be balanced");
  // The kernels of a group run side by side, so no send waits behind a receive.
  std::vector<Work> all;
  for (auto& [comm, work] : std::exchange(grouped, {})) all.push_back(std::move(work));
  std::ranges::sort(all, {}, [](const Work& work) { return work.sends.empty(); });
  ncclResult_t result = ncclSuccess;
  for (Work& work : all) result = submit(std::move(work));
  return result;
}

ncclResult_t ncclSend(const void* input, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  const std::size_t bytes = bytes_of(count, type);
  group_of(comm, stream).sends.push_back({peer, behind(input, bytes), bytes});
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* output, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  const std::size_t bytes = bytes_of(count, type);
  group_of(comm, stream).receives.push_back({peer, behind(output, bytes), bytes});
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return reduce(input, output, count, 0, type, op, -1, {comm, stream});
}

ncclResult_t ncclReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return reduce(input, output, count, 0, type, op, root, {comm, stream});
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return reduce(input, output, count, count, type, op, -1, {comm, stream});
}

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  const std::size_t bytes = bytes_of(count, type);
  Work work{.comm = comm, .stream = stream, .receives = {{root, behind(output, bytes), bytes}}};
  for (int peer = 0; comm->rank == root && peer < comm->ranks; ++peer) {
    work.sends.push_back({peer, behind(input, bytes), bytes});
  }
  return submit(std::move(work));
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  const std::size_t bytes = bytes_of(count, type);
  std::byte* const all = behind(output, bytes * static_cast<std::size_t>(comm->ranks));
  Work work{comm, stream};
  for (int peer = 0; peer < comm->ranks; ++peer) {
    work.sends.push_back({peer, behind(input, bytes), bytes});
    work.receives.push_back({peer, all + bytes * static_cast<std::size_t>(peer), bytes});
  }
  return submit(std::move(work));
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
