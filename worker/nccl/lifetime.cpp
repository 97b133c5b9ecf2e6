#include "worker/nccl/lifetime.hpp"

#include "base/quiet_thread.hpp"
#include "worker/nccl/polling.hpp"

namespace trun::worker {
namespace {

constexpr Duration finalize_wait = 10s;
// ncclCommDestroy waits for the host's other ranks, and ncclCommAbort for the program's kernels.
constexpr Duration release_wait = 2s;

/// Without a current context, NCCL's calls would open one on GPU 0.
auto start_in_context(const NcclOnGpu& gpu, const auto& body) {
  std::packaged_task task([gpu, body] {
    const CudaContext::Scope scope(gpu.context);
    return body(gpu.nccl);
  });
  auto result = task.get_future();
  start_quiet_thread(std::move(task)).detach();
  return result;
}

/// Waits for a call that is in progress, and aborts the communicator if that fails or is given up.
/// Older versions of NCCL keep such a call's state in the calling thread, which must stay.
void complete(const NcclLibrary& nccl, ncclComm_t communicator, const auto& is_given_up) try {
  poll_until([&] { return nccl.is_idle(communicator); },
             [&](Duration waited) {
               if (is_given_up(waited)) throw Error(ErrorCode::device, "NCCL did not finish");
             });
} catch (const Error&) {
  nccl.abort(communicator);
  throw;
}

void await_all(const std::vector<std::future<void>>& tasks, Duration patience) {
  const Instant deadline = Clock::now() + patience;
  for (const std::future<void>& task : tasks) task.wait_until(deadline);
}

}  // namespace

CommunicatorStart::CommunicatorStart(const NcclOnGpu& gpu, const std::string& id, int rank,
                                     int ranks)
    : gpu_(gpu) {
  ncclUniqueId unique{};
  id.copy(unique.internal, sizeof unique.internal);
  result_ = start_in_context(gpu, [=, is_given_up = is_given_up_](const NcclLibrary& nccl) {
    ncclConfig_t config = NcclLibrary::non_blocking();
    ncclComm_t communicator = nullptr;
    const ncclResult_t result = nccl.init(&communicator, ranks, unique, rank, &config);
    if (result != ncclSuccess && result != ncclInProgress && communicator != nullptr) {
      nccl.abort(communicator);
    }
    nccl.check(result);
    complete(nccl, communicator, [&](Duration /*waited*/) { return is_given_up->load(); });
    return communicator;
  });
}

CommunicatorStart::~CommunicatorStart() {
  *is_given_up_ = true;
  if (!result_.valid() || result_.wait_for(release_wait) != std::future_status::ready) return;
  try {
    abort_communicators(gpu_, std::array{take()});
  } catch (const std::exception&) {
    return;  // Its thread has aborted it.
  }
}

bool CommunicatorStart::is_ready() const {
  return result_.wait_for(0s) == std::future_status::ready;
}

void close_communicators(const NcclOnGpu& gpu, std::span<const ncclComm_t> communicators) noexcept
    try {
  std::vector<std::future<void>> finalizing;
  for (ncclComm_t communicator : communicators) {
    finalizing.push_back(start_in_context(gpu, [communicator](const NcclLibrary& nccl) {
      nccl.finalize(communicator);  // The communicator keeps an error of this.
      complete(nccl, communicator, [](Duration waited) { return waited > finalize_wait; });
    }));
  }
  await_all(finalizing, finalize_wait + release_wait);
  std::vector<std::future<void>> destroying;
  destroying.reserve(communicators.size());
  for (std::size_t at = 0; at < communicators.size(); ++at) {
    destroying.push_back(
        start_in_context(gpu, [communicator = communicators[at],
                               finalized = finalizing[at].share()](const NcclLibrary& nccl) {
          finalized.get();  // This throws if the communicator has been aborted.
          nccl.destroy(communicator);
        }));
  }
  await_all(destroying, release_wait);
} catch (const std::exception&) {
  return;  // Without a thread, the end of the process must free them.
}

void abort_communicators(const NcclOnGpu& gpu, std::span<const ncclComm_t> communicators) noexcept
    try {
  std::vector<std::future<void>> aborting;
  for (ncclComm_t communicator : communicators) {
    aborting.push_back(start_in_context(
        gpu, [communicator](const NcclLibrary& nccl) { nccl.abort(communicator); }));
  }
  await_all(aborting, release_wait);
} catch (const std::exception&) {
  return;  // Without a thread, the end of the process must free them.
}

}  // namespace trun::worker
