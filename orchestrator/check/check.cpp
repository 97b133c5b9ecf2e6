#include "orchestrator/check/check.hpp"

#include <map>
#include <variant>

#include "orchestrator/launcher/visit.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t every_pair_hosts_max = 64;

/// A problem's last line is its remedy, if it has several.
void add_problem(CheckReport& report, HostIndex host, const std::string& text,
                 const std::string& usual_remedy, bool is_fatal = true) {
  const std::size_t last = text.rfind('\n');
  report.add(report.hosts[host].name, is_fatal, text.substr(0, last),
             last == std::string::npos ? usual_remedy : text.substr(last + 1));
}

void inspect(Visit& visit, CheckReport& report) {
  const WallTime sent = wall_time();
  visit.ask_all(Inspect{}, [&](HostIndex host, FromAgent& message) {
    auto* found = std::get_if<Inspection>(&message);
    if (found == nullptr) return false;
    // As in NTP: the way there and the way back are taken to be equally long.
    report.hosts[host].skew_seconds =
        (found->asked_at - sent + found->answered_at - wall_time()) / 2;
    report.hosts[host].cores = visit.facts()[host].value().cores;
    report.hosts[host].found = std::move(*found);
    return true;
  });
}

void test_links(const JobSpec& spec, Visit& visit, CheckReport& report) {
  Plan plan;
  const HostFacts facts = visit.facts();
  for (HostIndex host = 0; host < facts.size(); ++host) {
    if (facts[host]) plan.nodes.push_back({.host = host, .name = report.hosts[host].name});
  }
  AddressChoice choice(plan, facts, spec.network, plan.nodes.size() <= every_pair_hosts_max);
  std::map<HostIndex, ToAgent> questions;
  std::map<HostIndex, std::size_t> answers_due;
  for (const auto& [host, probe] : choice.probes()) {
    questions.emplace(host, probe);
    answers_due[host] = probe.targets.size();
  }
  visit.ask(questions, [&](HostIndex host, FromAgent& message) {
    const auto* result = std::get_if<ProbeResult>(&message);
    if (result != nullptr) choice.record(host, *result, Clock::now());
    return result != nullptr && --answers_due[host] == 0;
  });
  for (const auto& [host, problem] : choice.problems()) {
    add_problem(report, host, problem.text,
                "check its interfaces, or set its address in hosts.toml");
  }
  if (plan.nodes.size() == 1 && facts.size() > 1) return;  // Loopback would not be its address.
  const std::vector<InterfaceAddress> chosen = choice.addresses();
  for (std::size_t at = 0; at < chosen.size(); ++at)
    report.hosts[plan.nodes[at].host].address = chosen[at];
}

}  // namespace

CheckReport check_hosts(const JobSpec& spec, const DialOptions& options) {
  CheckReport report;
  for (const Host& host : spec.host_list.hosts) report.hosts.push_back({host.name});
  Visit visit(spec, options, true);
  inspect(visit, report);
  test_links(spec, visit, report);
  for (const auto& [host, reason] : visit.failures()) {
    add_problem(report, host, reason,
                "see that plain ssh reaches it, or leave it out with --exclude");
  }
  for (HostIndex host = 0; host < report.hosts.size(); ++host) {
    const Facts facts = visit.facts()[host].value_or(Facts{});
    for (const Problem& problem : facts.problems)
      add_problem(report, host, problem.text, "mend that, or leave it out with --exclude");
    for (const std::string& note : facts.notes)
      add_problem(report, host, note, "look at its driver; a reboot often mends it", false);
  }
  try {
    if (visit.failures().empty())
      static_cast<void>(make_plan(spec.host_list.hosts, visit.facts(), spec.request));
  } catch (const UsageError& error) {
    const auto lines = split(error.what(), '\n');
    report.findings.push_back(
        {true, std::string(lines.front()),
         lines.size() > 1 ? std::string(lines.back()) : "change the options, or the host list"});
  }
  judge_hosts(report);
  return report;
}

}  // namespace trun
