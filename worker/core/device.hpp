// The seam to the GPU. worker/nccl implements it twice: for real, and for a program that cannot
// load libraries or a build without CUDA's headers.
#pragma once

#include <functional>
#include <memory>

#include "worker/core/supervisor.hpp"

namespace trun::worker {

/// The driver or NCCL refused, or reported an error.
struct DeviceError {
  std::string reason;
};

/// A communicator on one GPU. It is aborted if it is destroyed without finish().
/// Calls throw DeviceError, or the Fault with which the supervisor ends a wait.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string make_id() = 0;
  virtual void connect(const std::string& id, Rank rank, std::uint32_t world_size) = 0;
  /// Returns when the request's stream has done the work.
  virtual void run(const Request& request) = 0;
  virtual void finish() noexcept = 0;
};

/// As the driver counts them; 0 without one.
[[nodiscard]] int count_gpus();

/// False unless the program has loaded the driver.
[[nodiscard]] bool is_gpu_memory(const void* pointer);

/// Throws DeviceError with all that this host lacks. `supervisor` must outlive the device.
[[nodiscard]] std::unique_ptr<Device> open_device(std::optional<int> index,
                                                  const std::string& python_path,
                                                  Supervisor& supervisor);

}  // namespace trun::worker
