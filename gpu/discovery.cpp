#include "gpu/discovery.hpp"

#include "transport/text.hpp"

namespace trun {

std::vector<std::string> gpu_query_command(std::string_view what) {
  return {"nvidia-smi", formatted("--query-{}", what), "--format=csv,noheader,nounits"};
}

std::vector<std::string> gpu_query_command() {
  return gpu_query_command("gpu=index,uuid,pci.bus_id,name,memory.total,memory.free");
}

std::vector<std::vector<std::string>> parse_gpu_rows(std::string_view output, std::size_t fields) {
  std::vector<std::vector<std::string>> rows;
  for (const std::string_view line : split(output, '\n')) {
    std::vector<std::string> row;
    for (const std::string_view field : split(line, ',')) row.push_back(printable(trim(field)));
    if (row.size() == fields) rows.push_back(std::move(row));
  }
  return rows;
}

std::vector<Gpu> parse_gpu_list(std::string_view output) {
  std::vector<Gpu> gpus;
  for (const std::string_view line : split(output, '\n')) {
    const auto fields = split(line, ',');
    const auto index = parse_unsigned(trim(fields[0]));
    if (!index || *index > UINT16_MAX || fields.size() < 2) continue;
    gpus.push_back({.index = static_cast<std::uint32_t>(*index),
                    .uuid = printable(trim(fields[1])),
                    .pci = fields.size() > 2 ? printable(trim(fields[2])) : ""});
  }
  return gpus;
}

}  // namespace trun
