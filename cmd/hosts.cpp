// trun hosts: every GPU, who uses it, and the queue.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/screen.hpp"
#include "gpu/claims.hpp"
#include "orchestrator/client/host_calls.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

// Once one host has answered, those that are down hold up the screen no longer than this.
constexpr Duration slow_hosts_wait = 4s;
constexpr Duration hosts_watch_interval = 2s;
constexpr std::size_t cell_bytes_max = 24;

struct HostView {
  Host host;
  std::optional<UseReport> report{};
  std::string failure{};
};

struct ResourceView {
  std::string state = "free";
  std::vector<std::string> users{};
  std::vector<std::string> jobs{};
  std::vector<std::string> labels{};  ///< These name the jobs and programs for a person.
  std::uint64_t amount = 0;
};

struct JobView {
  JobTag tag{};
  bool has_claims = false;
  std::uint64_t ticket = 0;
};

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (!item.empty() && std::ranges::count(list, item) == 0) list.push_back(item);
}

ResourceView view_of(const HostUse& use, const std::string& resource) {
  ResourceView view;
  for (const HeldClaim& claim : use.claims) {
    if (claim.resource != resource) continue;
    const JobTag tag = use.jobs.contains(claim.job) ? use.jobs.at(claim.job) : JobTag{};
    view.state = "claimed";
    view.amount += claim.amount;
    add_once(view.users, tag.user);
    add_once(view.jobs, claim.job);
    add_once(view.labels, tag.name.empty() ? claim.job : tag.name);
  }
  for (const GpuProgram& program : use.programs) {
    if (program.gpu != resource) continue;
    if (view.jobs.empty()) view.state = "busy";
    add_once(view.users, program.user);
    add_once(view.labels, "(" + program.program + ")");
  }
  return view;
}

ResourceView view_of(const HostUse& use, const Gpu& gpu) {
  ResourceView view = view_of(use, resource_name(gpu.uuid));
  if (!gpu.unfit.empty()) view.state = "unfit";
  return view;
}

/// The jobs that run come first, and then the queue in its order.
std::vector<std::pair<std::string, JobView>> jobs_of(const std::vector<HostView>& hosts) {
  std::map<std::string, JobView> jobs;
  for (const HostView& each : hosts) {
    if (!each.report) continue;
    const HostUse& use = each.report->use;
    for (const HeldClaim& claim : use.claims) jobs[claim.job].has_claims = true;
    for (const Waiter& waiter : use.waiters) jobs[waiter.ticket.job].ticket = waiter.ticket.time;
    for (const auto& [id, tag] : use.jobs) {
      if (jobs.contains(id)) jobs[id].tag = tag;
    }
  }
  std::vector<std::pair<std::string, JobView>> sorted(jobs.begin(), jobs.end());
  std::ranges::sort(sorted, {}, [](const auto& each) {
    const JobView& job = each.second;
    return std::tuple(!job.has_claims, job.has_claims ? job.tag.since : job.ticket, each.first);
  });
  return sorted;
}

std::string cell(const std::vector<std::string>& items) {
  return items.empty() ? "-" : printable(join(items, ","), cell_bytes_max);
}

std::vector<std::string> gpu_row(const HostView& host, const Gpu& gpu) {
  const ResourceView view = view_of(host.report.value().use, gpu);
  std::string state = view.state;
  if (view.amount > 0 && view.amount < whole_gpu)
    state += formatted(" {:.2g}", static_cast<double>(view.amount) / whole_gpu);
  const auto gibibytes = [](const std::optional<std::uint64_t>& bytes) {
    return bytes ? formatted("{:.0f}", static_cast<double>(*bytes) / 0x1p30) : "?";
  };
  return {host.host.name,
          std::to_string(gpu.index),
          state,
          gpu.percent ? formatted("{}%", *gpu.percent) : "-",
          formatted("{}/{}G", gibibytes(gpu.used_bytes), gibibytes(gpu.total_bytes)),
          cell(view.users),
          cell(view.labels)};
}

std::string hosts_table(const std::vector<HostView>& hosts) {
  std::vector<std::vector<std::string>> rows{
      {"HOST", "GPU", "STATE", "USE", "MEMORY", "USER", "JOB"}};
  std::string notes;
  for (const HostView& each : hosts) {
    const std::string& name = each.host.name;
    const auto note = [&](const std::string& text) {
      notes += formatted("{}: {}\n", name, printable(text));
    };
    if (!each.report) {
      rows.push_back({name, "-", "down", "-", "-", "-", "-"});
      note(std::string(first_line(each.failure)));
      continue;
    }
    if (!each.report->failure.empty()) note("nvidia-smi failed: " + each.report->failure);
    for (const Gpu& gpu : each.report->gpus) {
      rows.push_back(gpu_row(each, gpu));
      if (!gpu.unfit.empty()) note(formatted("GPU {} is unfit: {}", gpu.index, gpu.unfit));
      for (const std::string& warning : gpu.warnings)
        note(formatted("GPU {} {}", gpu.index, warning));
    }
    const ResourceView slots = view_of(each.report->use, slots_resource);
    if (!each.report->gpus.empty() && slots.amount == 0) continue;
    rows.push_back({name, "-", slots.state,
                    formatted("{}/{}", slots.amount, each.host.slots.value_or(1)), "-",
                    cell(slots.users), cell(slots.labels)});
  }
  return format_table(rows) + notes;
}

std::string jobs_table(const std::vector<HostView>& hosts) {
  std::vector<std::vector<std::string>> rows{{"PLACE", "JOB", "USER", "AGE", "NAME"}};
  int place = 0;
  for (const auto& [id, job] : jobs_of(hosts)) {
    const Duration age = duration_of_seconds(wall_time() - static_cast<double>(job.tag.since));
    rows.push_back({job.has_claims ? "running" : std::to_string(++place), printable(id),
                    cell({job.tag.user}),
                    format_duration(std::chrono::floor<std::chrono::seconds>(age)),
                    job.tag.name.empty() ? "-" : printable(job.tag.name)});
  }
  return rows.size() == 1 ? "" : "\n" + format_table(rows);
}

std::string hosts_json(const std::vector<HostView>& hosts) {
  using Value = nlohmann::ordered_json;
  const auto first = [](const std::vector<std::string>& list) {
    return list.empty() ? Value() : Value(list.front());
  };
  const auto number = [](const std::optional<std::uint64_t>& value) {
    return value ? Value(*value) : Value();
  };
  const auto text = [](const std::string& value) { return value.empty() ? Value() : Value(value); };
  Value all{{"hosts", Value::array()}, {"jobs", Value::array()}};
  for (const HostView& each : hosts) {
    const UseReport report = each.report.value_or(UseReport{.failure = each.failure});
    Value gpus = Value::array();
    for (const Gpu& gpu : report.gpus) {
      const ResourceView view = view_of(report.use, gpu);
      gpus.push_back({{"index", gpu.index},
                      {"state", view.state},
                      {"user", first(view.users)},
                      {"job", first(view.jobs)},
                      {"jobs", view.jobs},
                      {"claimed", static_cast<double>(view.amount) / whole_gpu},
                      {"model", gpu.model},
                      {"percent", number(gpu.percent)},
                      {"used_bytes", number(gpu.used_bytes)},
                      {"total_bytes", number(gpu.total_bytes)},
                      {"unfit", text(gpu.unfit)},
                      {"warnings", gpu.warnings}});
    }
    all["hosts"].push_back({{"host", each.host.name},
                            {"reached", each.report.has_value()},
                            {"problem", text(report.failure)},
                            {"gpus", gpus},
                            {"slots_claimed", view_of(report.use, slots_resource).amount}});
  }
  for (const auto& [id, job] : jobs_of(hosts)) {
    all["jobs"].push_back({{"id", id},
                           {"name", text(job.tag.name)},
                           {"user", job.tag.user},
                           {"state", job.has_claims ? "running" : "queued"},
                           {"since", job.tag.since}});
  }
  return all.dump(-1, ' ', false, Value::error_handler_t::replace) + "\n";
}

std::vector<HostView> look_at_hosts(HostCalls& calls, const std::vector<Host>& listed) {
  std::vector<HostView> hosts;
  hosts.reserve(listed.size());
  std::size_t awaited = listed.size();
  bool has_answer = false;
  for (HostIndex host{}; host < listed.size(); ++host) {
    hosts.push_back({listed[host]});
    calls.ask(host, AskUse{}, [&, host](std::optional<FromAgent> answer) {
      --awaited;
      has_answer = has_answer || answer.has_value();
      if (answer) hosts[host].report = std::get<UseReport>(std::move(*answer));
    });
  }
  calls.wait(Instant::max(), [&] { return awaited == 0 || has_answer; });
  calls.wait(Clock::now() + slow_hosts_wait, [&] { return awaited == 0; });
  // A host that has been reached may have a slow nvidia-smi, which has a limit of its own.
  calls.wait(Instant::max(), [&] { return !calls.awaits_open_session(); });
  calls.forget();
  for (HostIndex host{}; host < listed.size(); ++host) hosts[host].failure = calls.failure_of(host);
  return hosts;
}

}  // namespace

int hosts_command(Arguments arguments) {
  Flags flags("trun hosts [--json] [--watch]",
              "Shows each host's GPUs with their use and users, then the jobs and the queue.\n"
              "It reads ./hosts.toml unless hosts are named.",
              "trun hosts --select rack=a --watch");
  bool json = false;
  bool watch = false;
  flags.flag("--json", "Print JSON", json);
  flags.flag("--watch", "Again every two seconds, until Ctrl-C", watch);
  JobFlags job_flags(flags, JobFlags::Offer::selection);
  static_cast<void>(flags.parse(arguments, 0));
  const JobSpec spec = job_flags.make_spec_for_hosts({"trun"});
  raise_open_file_limit();
  HostCalls calls(job_flags.launch_options(spec).dial, spec);
  while (true) {
    const std::vector<HostView> hosts = look_at_hosts(calls, spec.host_list.hosts);
    const std::string text = json ? hosts_json(hosts) : hosts_table(hosts) + jobs_table(hosts);
    print(watch && !json ? as_screen(text) : text);
    if (!watch) return 0;
    calls.wait(Clock::now() + hosts_watch_interval, [] { return false; });
  }
}

}  // namespace trun
