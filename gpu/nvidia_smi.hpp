// The questions that trun asks nvidia-smi, and the parsers of its answers. Nothing here runs it.
// Every parser passes over lines of another shape, such as the driver's warnings.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trun::nvidia_smi {

/// Returns the command that prints one CSV line for each item. `fields` is like "gpu=index,name".
[[nodiscard]] std::vector<std::string> query(std::string_view fields);

/// Returns nothing for a placeholder such as "[N/A]".
[[nodiscard]] std::optional<std::uint64_t> bytes_of(std::string_view mebibytes);

/// Describes one GPU for `trun check`.
struct Device {
  std::uint32_t index = 0;
  std::string uuid;
  std::string name;
  std::uint64_t used_bytes = 0;
  std::uint64_t total_bytes = 0;
  std::string driver_version;
};
[[nodiscard]] std::vector<std::string> devices_command();
[[nodiscard]] std::vector<Device> parse_devices(std::string_view output);

/// Tells how busy one GPU is. A value is absent if the GPU does not report it, as under MIG.
struct Load {
  std::optional<std::uint64_t> percent;
  std::optional<std::uint64_t> used_bytes;
};
[[nodiscard]] std::vector<std::string> loads_command();
/// Returns the loads by the index of the GPU.
[[nodiscard]] std::map<std::uint64_t, Load> parse_loads(std::string_view output);

/// Names a process that uses a GPU.
struct Process {
  std::string gpu_uuid;
  std::string pid;  ///< This is as printed, because nvidia-smi may put a placeholder here.
  std::string program;
};
[[nodiscard]] std::vector<std::string> processes_command();
[[nodiscard]] std::vector<Process> parse_processes(std::string_view output);

/// Tells how much memory a process holds on one GPU.
struct ProcessMemory {
  std::uint64_t pid = 0;
  std::optional<std::uint64_t> bytes;
  std::string printed;  ///< If `bytes` is absent, this holds what stood there, such as "[N/A]".
};
[[nodiscard]] std::vector<std::string> process_memory_command();
[[nodiscard]] std::vector<ProcessMemory> parse_process_memory(std::string_view output);

}  // namespace trun::nvidia_smi
