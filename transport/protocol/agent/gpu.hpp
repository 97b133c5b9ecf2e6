// What a host tells the launcher about a GPU.
#pragma once

#include "transport/protocol/wire.hpp"

namespace trun {

/// A GPU as a plan needs it. The index and the PCI address are as nvidia-smi prints them.
struct Gpu {
  std::uint32_t index = 0;
  std::string uuid{};
  std::string pci{};
  std::string unfit{};  ///< Unless this is empty, it says why the GPU must get no rank.
  std::vector<std::string> warnings{};
  std::uint64_t ecc_errors = 0;  ///< These could not be corrected, since the driver was loaded.
  std::string model{};
  // Each of these is absent if the GPU does not report it.
  std::optional<std::uint64_t> total_bytes{};
  std::optional<std::uint64_t> used_bytes{};
  std::optional<std::uint64_t> percent{};
  TRUN_FIELDS(index, uuid, pci, unfit, warnings, ecc_errors, model, total_bytes, used_bytes,
              percent)
};

/// Something that has happened to a GPU during an attempt.
struct GpuTrouble {
  std::uint32_t index = 0;
  std::string text{};  ///< It goes after the GPU's name, like "has vanished".
  TRUN_FIELDS(index, text)
};

/// The agent sends this before Finished, if a Stop has asked it to look and it has found any.
struct GpuTroubles {
  std::vector<GpuTrouble> troubles{};
  TRUN_FIELDS(troubles)
};

/// A GPU as `trun check` shows it.
struct GpuState {
  std::uint32_t index = 0;
  std::string model{};
  std::uint64_t used_bytes = 0;
  std::uint64_t total_bytes = 0;
  std::vector<std::string> users{};  ///< Each entry reads like "ada (python, pid 12)".
  TRUN_FIELDS(index, model, used_bytes, total_bytes, users)
};

}  // namespace trun
