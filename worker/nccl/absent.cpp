// Stands in for the NCCL back end, for a program that cannot load libraries, and for a build
// without CUDA's and NCCL's headers.
#include "worker/core/device.hpp"

namespace trun::worker {

int count_gpus() { return 0; }

bool is_gpu_memory(const void* /*pointer*/) { return false; }

bool is_capturing_graph(void* /*stream*/) { return false; }

std::optional<int> other_gpu_holding(const void* /*pointer*/, int /*own*/) { return std::nullopt; }

std::unique_ptr<Device> open_device(const DeviceSettings& /*settings*/,
                                    Supervisor& /*supervisor*/) {
  throw Error(
      ErrorCode::device,
      "this trun was built without the CUDA and NCCL headers; build it again where they are");
}

}  // namespace trun::worker
