#include "gpu/discovery.hpp"

#include "base/text.hpp"
#include "gpu/nvidia_smi.hpp"

namespace trun {

std::vector<std::string> gpu_query_command() {
  return nvidia_smi::query(
      "gpu=index,uuid,pci.bus_id,name,memory.total,memory.free,memory.used,utilization.gpu");
}

std::vector<Gpu> parse_gpu_list(std::string_view output) {
  std::vector<Gpu> gpus;
  for (const std::string_view line : split(output, '\n')) {
    const auto fields = split(line, ',');
    const auto index = parse_unsigned(trim(fields[0]));
    if (!index || *index > UINT16_MAX || fields.size() < 2) continue;
    const auto field = [&](std::size_t at) {
      return at < fields.size() ? printable(trim(fields[at])) : "";
    };
    gpus.push_back({.index = static_cast<std::uint32_t>(*index),
                    .uuid = field(1),
                    .pci = field(2),
                    .model = field(3),
                    .total_bytes = nvidia_smi::bytes_of(field(4)),
                    .used_bytes = nvidia_smi::bytes_of(field(6)),
                    .percent = parse_unsigned(field(7))});
  }
  return gpus;
}

}  // namespace trun
