#include "orchestrator/check/check.hpp"

#include <map>
#include <variant>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/launcher/host_query.hpp"
#include "orchestrator/plan/planner.hpp"

namespace trun {
namespace {

constexpr std::size_t every_pair_hosts_max = 64;

std::string remedy_for(const Error& problem, const std::string& usual_remedy) {
  return problem.hint().empty() ? usual_remedy : problem.hint();
}

void add_problem(CheckReport& report, HostIndex host, const Error& problem,
                 const std::string& usual_remedy, bool is_fatal = true) {
  report.add(report.hosts[host].name, is_fatal, problem.message(),
             remedy_for(problem, usual_remedy));
}

void judge_health(CheckReport& report, const std::string& host, const Gpu& gpu) {
  if (!gpu.unfit.empty()) {
    report.add(host, true, formatted("GPU {} is unfit: {}", gpu.index, gpu.unfit),
               "jobs leave it out; ask for a reset (nvidia-smi -r) or a reboot");
  }
  for (const std::string& warning : gpu.warnings) {
    report.add(
        host, false, formatted("GPU {} {}", gpu.index, warning),
        "nvidia-smi -q tells more; to avoid it, list the others in hosts.toml: gpus = [...]");
  }
}

/// Another key may open the host today, so the mistake would not show until that one is gone.
void judge_key(CheckReport& report, const Host& host) {
  if (host.identity.empty() || is_regular_file(host.identity)) return;
  report.add(host.name, false,
             formatted("its identity {} is missing, so another key was used", quote(host.identity)),
             "correct the path in hosts.toml, or remove it");
}

void inspect(HostQuery& query, CheckReport& report) {
  const WallTime sent = wall_time();
  query.ask_all(Inspect{}, [&](HostIndex host, FromAgent& message) {
    auto* found = std::get_if<Inspection>(&message);
    if (found == nullptr) return false;
    // As in NTP: the way there and the way back are taken to be equally long.
    report.hosts[host].skew_seconds =
        (found->asked_at - sent + found->answered_at - wall_time()) / 2;
    report.hosts[host].cores = query.facts()[host].value().cores;
    report.hosts[host].found = std::move(*found);
    return true;
  });
}

void test_links(const JobSpec& spec, HostQuery& query, CheckReport& report) {
  Plan plan;
  const HostFacts facts = query.facts();
  for (HostIndex host{}; host < facts.size(); ++host) {
    if (facts[host]) plan.nodes.push_back({.host = host, .name = report.hosts[host].name});
  }
  AddressChoice choice(plan, facts, spec.network, plan.nodes.size() <= every_pair_hosts_max);
  std::map<HostIndex, ToAgent> questions;
  std::map<HostIndex, std::size_t> answers_due;
  for (const auto& [host, probe] : choice.probes()) {
    questions.emplace(host, probe);
    answers_due[host] = probe.targets.size();
  }
  query.ask(questions, [&](HostIndex host, FromAgent& message) {
    const auto* result = std::get_if<ProbeResult>(&message);
    if (result != nullptr) choice.record(host, *result, Clock::now());
    return result != nullptr && --answers_due[host] == 0;
  });
  for (const auto& [host, problem] : choice.problems()) {
    add_problem(report, host, problem, "check its interfaces, or set its address in hosts.toml");
  }
  if (plan.nodes.size() == 1 && facts.size() > 1) return;  // Loopback would not be its address.
  const std::vector<InterfaceAddress> chosen = choice.addresses();
  for (std::size_t at = 0; at < chosen.size(); ++at)
    report.hosts[plan.nodes[at].host].address = chosen[at];
}

}  // namespace

CheckReport check_hosts(const JobSpec& spec, const LaunchOptions& options) {
  CheckReport report;
  for (const Host& host : spec.host_list.hosts) report.hosts.push_back({host.name});
  HostQuery query(spec, options, true);
  inspect(query, report);
  test_links(spec, query, report);
  for (const auto& [host, reason] : query.failures()) {
    add_problem(report, host, reason,
                "see that plain ssh reaches it, or leave it out with --exclude");
  }
  for (HostIndex host{}; host < report.hosts.size(); ++host) {
    const Facts facts = query.facts()[host].value_or(Facts{});
    for (const Error& problem : facts.problems)
      add_problem(report, host, problem, "mend that, or leave it out with --exclude");
    for (const Error& note : facts.notes)
      add_problem(report, host, note, "look at its driver; a reboot often mends it", false);
    for (const Gpu& gpu : facts.gpus) judge_health(report, report.hosts[host].name, gpu);
    if (query.facts()[host]) judge_key(report, spec.host_list.hosts[host]);
  }
  try {
    if (query.failures().empty())
      static_cast<void>(make_plan(spec.host_list.hosts, query.facts(), spec.request));
  } catch (const UsageError& error) {
    report.findings.push_back(
        {true, error.message(), remedy_for(error, "change the options, or the host list")});
  }
  judge_hosts(report);
  return report;
}

}  // namespace trun
