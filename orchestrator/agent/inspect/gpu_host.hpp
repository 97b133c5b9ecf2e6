// What a host's own files say about its GPUs, its InfiniBand ports and NCCL.
#pragma once

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace trun {

/// Tells whether this user may use an NVIDIA GPU here, whatever nvidia-smi says.
[[nodiscard]] bool has_nvidia_devices();

/// Returns a note for each port that has a cable but is not up. Unused ports are common.
[[nodiscard]] std::vector<Error> find_infiniband_faults();

/// Returns the variables that NCCL's own files set for a process with this environment. NCCL lets
/// the environment win over them, so trun must give no default for these.
[[nodiscard]] std::vector<std::string> variables_in_nccl_conf(const Environment& environment);

/// The kernel's messages from now on. There are none if only root may read them.
class KernelLog {
 public:
  KernelLog();

  /// Returns the NVIDIA driver's messages since the last call.
  [[nodiscard]] std::string read_driver_messages() const;

 private:
  Descriptor file_;
};

}  // namespace trun
