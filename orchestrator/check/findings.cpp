#include "orchestrator/check/findings.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::uint64_t disk_bytes_min = std::uint64_t{1} << 30;
constexpr std::uint64_t shm_bytes_min = std::uint64_t{1} << 30;
constexpr std::uint64_t open_files_min = 4096;
constexpr std::uint64_t processes_min = 4096;
constexpr double skew_seconds_max = 2;

void judge_gpus(CheckReport& report, const std::string& host, const Inspection& found) {
  for (const GpuState& gpu : found.gpus) {
    if (gpu.users.empty() && gpu.used_bytes <= gpu.total_bytes / 10) continue;
    report.add(host, false,
               formatted("GPU {} has {} in use by {}", gpu.index, format_bytes(gpu.used_bytes),
                         gpu.users.empty() ? "a hidden process" : list_some(gpu.users, 3)),
               "wait for it, or list the free ones in hosts.toml: gpus = [...]");
  }
  if (!found.gpus.empty() && found.nccl.empty()) {
    report.add(host, false, "it has GPUs, but trun finds no NCCL",
               "install it (PyTorch's pip packages bring it), or set TRUN_NCCL_LIBRARY");
  }
  if (found.has_rdma && found.locked_bytes != UINT64_MAX) {
    report.add(host, false, "RDMA needs unlimited locked memory",
               "set memlock to unlimited in /etc/security/limits.conf");
  }
}

void judge_host(CheckReport& report, const HostCheck& host, const Inspection& found) {
  const auto warn_if = [&](bool condition, const std::string& text, const std::string& remedy) {
    if (condition) report.add(host.name, false, text, remedy);
  };
  judge_gpus(report, host.name, found);
  warn_if(found.disk_bytes < disk_bytes_min,
          formatted("its home has only {} free", format_bytes(found.disk_bytes)),
          "free some space, or give it a workdir on another disk");
  warn_if(found.shm_bytes < shm_bytes_min,
          formatted("/dev/shm has only {} free", format_bytes(found.shm_bytes)),
          "NCCL and PyTorch's data loaders need more: enlarge it (in Docker, --shm-size)");
  warn_if(found.open_files < open_files_min,
          formatted("ranks may open only {} files", found.open_files),
          "raise nofile in /etc/security/limits.conf");
  warn_if(found.processes < processes_min,
          formatted("the user may have only {} threads", found.processes),
          "raise nproc in /etc/security/limits.conf");
  warn_if(std::abs(host.skew_seconds) > skew_seconds_max,
          formatted("its clock is {} {} this machine's",
                    format_duration(duration_of_seconds(std::abs(host.skew_seconds))),
                    host.skew_seconds > 0 ? "ahead of" : "behind"),
          "turn on NTP (timedatectl set-ntp true), or logs and file times will mislead");
}

void compare(CheckReport& report, std::string_view what, const std::string& remedy,
             const std::function<std::string(const Inspection&)>& value_of) {
  std::map<std::string, std::vector<std::string>> by_value;
  for (const HostCheck& host : report.hosts) {
    if (host.found) by_value[value_of(*host.found)].push_back(host.name);
  }
  if (by_value.size() < 2) return;
  std::vector<std::string> sides;
  sides.reserve(by_value.size());
  for (const auto& [value, hosts] : by_value)
    sides.push_back(
        formatted("{} on {}", value.empty() ? "none" : printable(value), list_some(hosts, 4)));
  report.findings.push_back(
      {false, formatted("hosts differ in {}: {}", what, join(sides, "; ")), remedy});
}

void compare_nccl_settings(CheckReport& report) {
  // These name a host's own devices and files.
  constexpr std::array own_to_host{"NCCL_SOCKET_IFNAME", "NCCL_IB_HCA", "NCCL_HOSTID", "NCCL_HOME"};
  std::set<std::string> names;
  for (const HostCheck& host : report.hosts) {
    if (!host.found) continue;
    for (const auto& [name, value] : host.found->nccl_settings) names.insert(name);
  }
  for (const char* name : own_to_host) names.erase(name);
  for (const std::string& name : names) {
    compare(
        report, printable(name),
        formatted("ranks that disagree can hang; give all one value: -x {}=VALUE", printable(name)),
        [&](const Inspection& found) {
          return found.nccl_settings.contains(name) ? found.nccl_settings.at(name) : "";
        });
  }
}

}  // namespace

void CheckReport::add(const std::string& host, bool is_fatal, const std::string& text,
                      const std::string& remedy) {
  const auto same = std::ranges::find(findings, text, &Finding::text);
  (same != findings.end() ? *same : findings.emplace_back(Finding{is_fatal, text, remedy}))
      .hosts.push_back(host);
}

void judge_hosts(CheckReport& report) {
  for (const HostCheck& host : report.hosts) {
    if (host.found) judge_host(report, host, *host.found);
  }
  const std::string slowest = "the slowest host sets the pace; --select can keep a job to one kind";
  compare(report, "CPU type", slowest, &Inspection::cpu);
  compare(report, "GPUs", slowest, [](const Inspection& found) {
    return found.gpus.empty() ? ""
                              : formatted("{} x {}", found.gpus.size(), found.gpus.front().model);
  });
  compare(report, "driver", "the oldest must support the job's CUDA; better install one version",
          &Inspection::driver);
  compare(report, "NCCL", "all ranks need the same version: install it everywhere",
          &Inspection::nccl);
  compare(report, "Python", "--sync-python gives every host the same one", &Inspection::python);
  compare_nccl_settings(report);
}

}  // namespace trun
