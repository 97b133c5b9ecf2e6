#include "gpu/nvidia_smi.hpp"

#include "base/text.hpp"

namespace trun::nvidia_smi {
namespace {

using Row = std::vector<std::string>;

std::vector<Row> rows_of(std::string_view output, std::size_t field_count) {
  std::vector<Row> rows;
  for (const std::string_view line : split(output, '\n')) {
    Row row;
    for (const std::string_view field : split(line, ',')) row.push_back(printable(trim(field)));
    if (row.size() == field_count) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

std::optional<std::uint64_t> bytes_of(std::string_view mebibytes) {
  const auto number = parse_unsigned(mebibytes);
  if (!number) return std::nullopt;
  return *number << 20;
}

std::vector<std::string> query(std::string_view fields) {
  return {"nvidia-smi", formatted("--query-{}", fields), "--format=csv,noheader,nounits"};
}

std::vector<std::string> devices_command() {
  return query("gpu=index,uuid,name,memory.used,memory.total,driver_version");
}

std::vector<Device> parse_devices(std::string_view output) {
  std::vector<Device> devices;
  for (const Row& row : rows_of(output, 6)) {
    devices.push_back({.index = static_cast<std::uint32_t>(parse_unsigned(row[0]).value_or(0)),
                       .uuid = row[1],
                       .name = row[2],
                       .used_bytes = bytes_of(row[3]).value_or(0),
                       .total_bytes = bytes_of(row[4]).value_or(0),
                       .driver_version = row[5]});
  }
  return devices;
}

std::vector<std::string> loads_command() { return query("gpu=index,utilization.gpu,memory.used"); }

std::map<std::uint64_t, Load> parse_loads(std::string_view output) {
  std::map<std::uint64_t, Load> loads;
  for (const Row& row : rows_of(output, 3)) {
    const auto index = parse_unsigned(row[0]);
    if (index) loads[*index] = {.percent = parse_unsigned(row[1]), .used_bytes = bytes_of(row[2])};
  }
  return loads;
}

std::vector<std::string> processes_command() {
  return query("compute-apps=gpu_uuid,pid,process_name");
}

std::vector<Process> parse_processes(std::string_view output) {
  std::vector<Process> processes;
  for (const Row& row : rows_of(output, 3)) {
    processes.push_back({.gpu_uuid = row[0], .pid = row[1], .program = row[2]});
  }
  return processes;
}

std::vector<std::string> process_memory_command() { return query("compute-apps=pid,used_memory"); }

std::vector<ProcessMemory> parse_process_memory(std::string_view output) {
  std::vector<ProcessMemory> processes;
  for (const Row& row : rows_of(output, 2)) {
    const auto pid = parse_unsigned(row[0]);
    if (pid) processes.push_back({.pid = *pid, .bytes = bytes_of(row[1]), .printed = row[1]});
  }
  return processes;
}

}  // namespace trun::nvidia_smi
