// For a program that cannot load libraries, and for a build without CUDA's and NCCL's headers.
#include "worker/core/device.hpp"

namespace trun::worker {

int count_gpus() { return 0; }

bool is_gpu_memory(const void* /*pointer*/) { return false; }

std::unique_ptr<Device> open_device(std::optional<int> /*index*/,
                                    const std::string& /*python_path*/,
                                    Supervisor& /*supervisor*/) {
  throw DeviceError{
      "this trun was built without the CUDA and NCCL headers; build it again where they are"};
}

}  // namespace trun::worker
