#include "orchestrator/check/check.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/check/findings.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/output/print.hpp"
#include "transport/protocol/agent/gpu.hpp"
#include "transport/protocol/agent/inspect.hpp"

namespace trun {
namespace {

using Json = nlohmann::ordered_json;

std::string or_none(const std::string& text) { return text.empty() ? "none" : printable(text); }
std::string limit_text(std::uint64_t limit, bool in_bytes = false) {
  return limit == UINT64_MAX ? "unlimited" : in_bytes ? format_bytes(limit) : std::to_string(limit);
}

std::string describe_host(const HostCheck& host) {
  if (!host.found) return host.name + ": cannot log in\n";
  const Inspection& found = *host.found;
  const auto busy =
      std::ranges::count_if(found.gpus, [](const GpuState& gpu) { return !gpu.users.empty(); });
  const std::string gpus = found.gpus.empty()
                               ? "none"
                               : formatted("{} x {}, {} in use", found.gpus.size(),
                                           printable(found.gpus.front().model), busy);
  const std::string address = host.address.address.empty()
                                  ? "no address is known to work"
                                  : printable(host.address.address + " " + host.address.interface);
  return formatted("{}: logged in as {}\n", host.name, or_none(found.user)) +
         format_table(
             {{"", "CPU", formatted("{}, {}", printable(found.cpu), count_of(host.cores, "core"))},
              {"", "GPUs", gpus},
              {"", "Versions",
               formatted("driver {}, NCCL {}, Python {}", or_none(found.driver),
                         or_none(found.nccl), or_none(found.python))},
              {"", "Free",
               formatted("{} of disk, {} in /dev/shm", format_bytes(found.disk_bytes),
                         format_bytes(found.shm_bytes))},
              {"", "Limits",
               formatted("{} open files, {} threads, {} locked", limit_text(found.open_files),
                         limit_text(found.processes), limit_text(found.locked_bytes, true))},
              {"", "Network",
               formatted("{}; clock skew {:+.2f} s", address,
                         std::abs(host.skew_seconds) < 0.005 ? 0 : host.skew_seconds)}});
}

std::string as_text(const CheckReport& report) {
  std::string text;
  for (const HostCheck& host : report.hosts) text += describe_host(host);
  text += "\n";
  for (const bool fatal : {false, true}) {
    for (const Finding& finding : report.findings) {
      if (finding.is_fatal != fatal) continue;
      std::string lead = (fatal ? "error: " : "warning: ") +
                         (finding.hosts.empty() ? "" : list_some(finding.hosts) + ": ");
      for (const std::string_view line : split(finding.text, '\n'))
        text += std::exchange(lead, "  ") + printable(line, 1000) + "\n";
      text += "  remedy: " + printable(finding.remedy, 1000) + "\n";
    }
  }
  if (!report.job_could_run()) return text + "A job could not run on these hosts.\n";
  return text + (report.hosts.size() > 1 ? "The links work, and a job can run on these hosts.\n"
                                         : "A job can run on this host.\n");
}

Json json_of(const HostCheck& host) {
  Json entry{{"host", host.name}, {"reached", host.found.has_value()}};
  if (!host.found) return entry;
  const Inspection& found = *host.found;
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  const auto limit = [](std::uint64_t value) { return value == UINT64_MAX ? Json() : Json(value); };
  Json gpus = Json::array();
  for (const GpuState& gpu : found.gpus) {
    gpus.push_back({{"index", gpu.index},
                    {"model", gpu.model},
                    {"used_bytes", gpu.used_bytes},
                    {"total_bytes", gpu.total_bytes},
                    {"users", gpu.users}});
  }
  entry.update({{"user", found.user},
                {"cpu", found.cpu},
                {"cores", host.cores},
                {"gpus", gpus},
                {"driver", text(found.driver)},
                {"nccl", text(found.nccl)},
                {"python", text(found.python)},
                {"disk_bytes", found.disk_bytes},
                {"shm_bytes", found.shm_bytes},
                {"open_files", limit(found.open_files)},
                {"processes", limit(found.processes)},
                {"locked_bytes", limit(found.locked_bytes)},
                {"skew_seconds", host.skew_seconds},
                {"address", text(host.address.address)},
                {"interface", text(host.address.interface)}});
  return entry;
}

std::string as_json(const CheckReport& report) {
  Json all{{"ok", report.job_could_run()}, {"hosts", Json::array()}, {"findings", Json::array()}};
  for (const HostCheck& host : report.hosts) all["hosts"].push_back(json_of(host));
  for (const Finding& finding : report.findings) {
    all["findings"].push_back({{"severity", finding.is_fatal ? "error" : "warning"},
                               {"hosts", finding.hosts},
                               {"text", finding.text},
                               {"remedy", finding.remedy}});
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

int check_command(Arguments arguments) {
  Flags flags("trun check [OPTIONS] [--json]",
              "Tests hosts and the links between them. It exits 125 if a job could not run.",
              "trun check --hosts hosts.toml");
  bool json = false;
  flags.flag("--json", "Print JSON", json);
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::placement);
  static_cast<void>(flags.parse(arguments, 0));
  JobSpec spec = job_flags.make_spec({"trun"});
  if (!job_flags.names_hosts() && !job_flags.in_allocation() && is_regular_file("hosts.toml"))
    print_note("this checks only this machine; for the others, add --hosts hosts.toml");
  spec.project = {.folder = "/"};
  const CheckReport report = check_hosts(spec, job_flags.launch_options(spec));
  print(json ? as_json(report) : as_text(report));
  return report.job_could_run() ? 0 : exit_status::host;
}

}  // namespace trun
