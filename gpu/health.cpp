#include "gpu/health.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/text.hpp"
#include "gpu/nvidia_smi.hpp"

namespace trun {
namespace {

/// One GPU's values by field. Those that nvidia-smi does not know are left out.
using Readings = std::map<std::string_view, std::string_view>;

constexpr std::uint64_t slowed_by_heat = 0x20 | 0x40;
constexpr std::uint64_t slowed_by_hardware = 0x8 | 0x80;

struct Xid {
  std::string_view number;
  std::string_view meaning;
};
// Other Xids are a program's own faults, or harmless.
constexpr auto grave_xids = std::to_array<Xid>({{"48", "a double-bit memory error"},
                                                {"64", "a failure to remap memory"},
                                                {"74", "an NVLink error"},
                                                {"79", "it has fallen off the bus"},
                                                {"95", "an uncontained memory error"},
                                                {"119", "its firmware does not answer"},
                                                {"120", "an error in its firmware"},
                                                {"140", "an unrecovered memory error"}});

std::string reason_for_unfitness(Readings& values) {
  if (const auto action = values["gpu_recovery_action"]; !action.empty() && action != "None") {
    return "the driver asks for " + quote(action);
  }
  if (values["remapped_rows.failure"] == "Yes") return "it has failed to remap damaged memory";
  if (const auto state = values["fabric.state"]; state == "Not Started" || state == "In Progress") {
    return formatted("its NVSwitch fabric is {}, so Fabric Manager needs a look", quote(state));
  }
  return values["compute_mode"] == "Prohibited" ? "its compute mode is 'Prohibited'" : "";
}

std::uint64_t reasons_for_slow_clocks(Readings& values) {
  std::string_view mask = values["clocks_event_reasons.active"];
  if (mask.empty()) mask = values["clocks_throttle_reasons.active"];
  std::uint64_t reasons = 0;
  if (mask.starts_with("0x")) std::from_chars(mask.begin() + 2, mask.end(), reasons, 16);
  return reasons;
}

std::vector<std::string> warnings_about(Readings& values, std::uint64_t ecc_errors) {
  std::vector<std::string> warnings;
  if (ecc_errors > 0)
    warnings.push_back("has had " + count_of(ecc_errors, "uncorrected memory error"));
  if (values["remapped_rows.pending"] == "Yes" || values["retired_pages.pending"] == "Yes") {
    warnings.emplace_back("needs a reset to stop using damaged memory");
  }
  const std::uint64_t slowed = reasons_for_slow_clocks(values);
  if ((slowed & slowed_by_heat) != 0) {
    warnings.emplace_back("is slowed down by heat");
  } else if ((slowed & slowed_by_hardware) != 0) {
    warnings.emplace_back("is slowed down by its hardware or power supply");
  }
  if (const auto status = values["fabric.status"]; !status.empty() && status != "Success") {
    warnings.push_back("has the NVSwitch fabric status " + quote(status));
  }
  const auto lanes = parse_unsigned(values["pcie.link.width.current"]);
  const auto lanes_max = parse_unsigned(values["pcie.link.width.max"]);
  if (lanes && lanes < lanes_max) {
    warnings.push_back(formatted("uses {} of its {} PCIe lanes", *lanes, *lanes_max));
  }
  return warnings;
}

/// A line reads like "NVRM: Xid (PCI:0000:3b:00): 79, pid=12, GPU has fallen off the bus."
const Xid* find_grave_xid(const Gpu& gpu, std::string_view kernel_log) {
  // nvidia-smi gives the same address as "00000000:3B:00.0".
  if (gpu.pci.size() < 12) return nullptr;
  const std::string address = lowercase(gpu.pci.substr(gpu.pci.size() - 12, 10));
  for (const Xid& xid : grave_xids) {
    if (contains(kernel_log, formatted("NVRM: Xid (PCI:{}): {},", address, xid.number)))
      return &xid;
  }
  return nullptr;
}

std::string describe_change(const Gpu& before, std::span<const Gpu> after,
                            std::string_view failure) {
  const auto now = std::ranges::find(after, before.uuid, &Gpu::uuid);
  if (now == after.end()) {
    return failure.empty() ? "has vanished"
                           : formatted("may have vanished; nvidia-smi: {}", failure);
  }
  if (!now->unfit.empty() && before.unfit.empty()) return "has become unfit: " + now->unfit;
  if (now->ecc_errors <= before.ecc_errors) return "";
  return formatted("has had {} during the attempt",
                   count_of(now->ecc_errors - before.ecc_errors, "uncorrected memory error"));
}

}  // namespace

HealthQuery::HealthQuery()
    : fields_{"uuid",
              "gpu_recovery_action",
              "remapped_rows.failure",
              "remapped_rows.pending",
              "retired_pages.pending",
              "ecc.errors.uncorrected.volatile.total",
              "clocks_event_reasons.active",
              "fabric.state",
              "fabric.status",
              "pcie.link.width.current",
              "pcie.link.width.max",
              "compute_mode"} {}

std::vector<std::string> HealthQuery::command() const {
  return nvidia_smi::query("gpu=" + join(fields_, ","));
}

bool HealthQuery::drop_rejected_field(std::string_view output) {
  const auto rejected =
      std::find_if(fields_.begin() + 1, fields_.end(), [&](const std::string& field) {
        return contains(output, formatted("\"{}\" is not a valid field", field));
      });
  if (rejected == fields_.end()) return false;
  if (*rejected == "clocks_event_reasons.active") {
    *rejected = "clocks_throttle_reasons.active";  // Older drivers know it by this name.
  } else {
    fields_.erase(rejected);
  }
  return true;
}

void HealthQuery::judge(std::string_view output, std::vector<Gpu>& gpus) const {
  for (const std::string_view line : split(output, '\n')) {
    const auto row = split(line, ',');
    const auto gpu = std::ranges::find(gpus, trim(row.front()), &Gpu::uuid);
    if (row.size() != fields_.size() || gpu == gpus.end()) continue;
    Readings values;
    for (std::size_t at = 0; at < row.size(); ++at) {
      const std::string_view value = trim(row[at]);
      if (value == "[GPU requires reset]") values["gpu_recovery_action"] = "Reset";
      if (!value.starts_with('[') && value != "N/A") values.emplace(fields_[at], value);
    }
    gpu->unfit = reason_for_unfitness(values);
    gpu->ecc_errors = parse_unsigned(values["ecc.errors.uncorrected.volatile.total"]).value_or(0);
    gpu->warnings = warnings_about(values, gpu->ecc_errors);
  }
}

bool shows_a_loaded_driver(std::string_view output) {
  return contains(output, "Unable to determine the device handle") ||
         contains(output, "Driver/library version mismatch");
}

std::vector<GpuTrouble> find_troubles(std::span<const Gpu> before, std::span<const Gpu> after,
                                      std::string_view failure, std::string_view kernel_log) {
  std::vector<GpuTrouble> troubles;
  for (const Gpu& gpu : before) {
    const Xid* xid = find_grave_xid(gpu, kernel_log);
    std::string text = xid != nullptr
                           ? formatted("has logged Xid {}: {}", xid->number, xid->meaning)
                           : describe_change(gpu, after, failure);
    if (!text.empty()) troubles.push_back({gpu.index, std::move(text)});
  }
  return troubles;
}

}  // namespace trun
