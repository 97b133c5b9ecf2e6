// Starts NCCL when it is first needed, and passes calls on GPU memory to it.
#pragma once

#include "worker/core/device.hpp"
#include "worker/cpu/cpu_backend.hpp"

namespace trun::worker {

/// Holds no GPU memory and loads no library until a call needs NCCL. Its calls throw Error.
class GpuBackend {
 public:
  /// `roster` and `supervisor` must outlive this.
  GpuBackend(DeviceSettings settings, const Roster& roster, Supervisor& supervisor);

  /// Loads NCCL, and returns what the other ranks must know for `connect_all`.
  [[nodiscard]] Readiness prepare();
  void connect_all(const std::vector<Readiness>& all);

  [[nodiscard]] bool is_connected_for(const BufferCall& request) const;
  /// The ranks that take part in `request` must all call this.
  void connect_for(const BufferCall& request, CpuBackend& cpu);

  /// This is null until NCCL is loaded.
  [[nodiscard]] Device* device() const { return device_.get(); }

 private:
  [[nodiscard]] bool connects(const Members& members) const;
  void connect_routes(const BufferCall& message, CpuBackend& cpu);

  DeviceSettings settings_;
  Rank rank_;
  const Roster& roster_;
  Supervisor& supervisor_;
  std::unique_ptr<Device> device_;
};

}  // namespace trun::worker
