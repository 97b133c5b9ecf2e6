// Judges the health of GPUs by what nvidia-smi and the kernel's log say. Nothing here does I/O.
#pragma once

#include <span>

#include "transport/protocol/agent/gpu.hpp"

namespace trun {

/// The query for the fields of health. nvidia-smi rejects a whole query for one field that its
/// driver is too old for, so this learns which to leave out.
class HealthQuery {
 public:
  HealthQuery();

  [[nodiscard]] std::vector<std::string> command() const;
  /// Returns whether the output rejects a field, which later commands then leave out.
  [[nodiscard]] bool drop_rejected_field(std::string_view output);
  /// Adds what the command's output says to `gpus`. A value that is not known counts as healthy.
  void judge(std::string_view output, std::vector<Gpu>& gpus) const;

 private:
  std::vector<std::string> fields_;
};

/// Tells whether a failed nvidia-smi's words show that a driver is loaded, and so has devices.
[[nodiscard]] bool shows_a_loaded_driver(std::string_view output);

/// Says what has happened to the GPUs in `before`. `failure` has nvidia-smi's words if it failed,
/// and `kernel_log` what the kernel has logged meanwhile.
[[nodiscard]] std::vector<GpuTrouble> find_troubles(std::span<const Gpu> before,
                                                    std::span<const Gpu> after,
                                                    std::string_view failure,
                                                    std::string_view kernel_log);

}  // namespace trun
