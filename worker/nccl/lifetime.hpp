// Starts and ends NCCL's communicators. Each of NCCL's calls for that can block for ever, so it
// runs on a thread, which is left behind if it takes too long.
#pragma once

#include <atomic>
#include <future>
#include <span>

#include "gpu/loaded/cuda_driver.hpp"
#include "gpu/loaded/nccl_library.hpp"

namespace trun::worker {

/// A thread has a copy of this, because it may outlive the Worker.
struct NcclOnGpu {
  CudaContext context;
  NcclLibrary nccl;
};

/// A communicator in the making, which is aborted if this is destroyed before take().
class CommunicatorStart {
 public:
  CommunicatorStart(const NcclOnGpu& gpu, const std::string& id, int rank, int ranks);
  CommunicatorStart(const CommunicatorStart&) = delete;
  CommunicatorStart& operator=(const CommunicatorStart&) = delete;
  ~CommunicatorStart();

  [[nodiscard]] bool is_ready() const;
  /// Throws Error if NCCL has failed.
  [[nodiscard]] ncclComm_t take() { return result_.get(); }

 private:
  const NcclOnGpu& gpu_;
  std::shared_ptr<std::atomic<bool>> is_given_up_ = std::make_shared<std::atomic<bool>>(false);
  std::future<ncclComm_t> result_;
};

/// Gives NCCL 10 seconds to deliver what was sent, and then 2 to free the communicators.
void close_communicators(const NcclOnGpu& gpu, std::span<const ncclComm_t> communicators) noexcept;
/// Ends their kernels. It waits at most 2 seconds.
void abort_communicators(const NcclOnGpu& gpu, std::span<const ncclComm_t> communicators) noexcept;

}  // namespace trun::worker
