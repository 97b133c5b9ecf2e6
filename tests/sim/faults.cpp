#include "tests/sim/faults.hpp"

#include <csignal>

namespace trun::sim {
namespace {

constexpr int crash_status = 7;
constexpr const char* own_error =
    "Traceback (most recent call last):\n  File \"train.py\", line 9\nKeyError: 'NCCL_TIMEOUT'\n";
// These are Gloo's own words.
constexpr const char* lost_peer =
    "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer "
    "[10.0.0.1]:41234";

bool is_of_a_rank(Fault fault) { return fault >= Fault::exit && fault <= Fault::hang; }
bool is_of_a_host(Fault fault) { return fault >= Fault::crash && fault <= Fault::freeze_keeper; }

}  // namespace

Duration Faults::long_time() { return spec_.timing.host_timeout + 500ms + world_.up_to(20s); }

Duration Faults::short_time() {
  if (world_.now() < calm_until_) return 0ms;
  calm_until_ = world_.now() + spec_.timing.host_timeout;
  return world_.up_to(spec_.timing.host_timeout / 3);
}

void Faults::inject_after(Duration delay) {
  world_.after(delay, [this] {
    if (simulator_.job().finished()) return;
    const auto fault = static_cast<Fault>(world_.roll(fault_count - 1));
    const Plan& plan = simulator_.job().plan();
    const Rank rank{plan.ranks.empty() ? 0 : world_.roll(plan.world_size() - 1)};
    const HostIndex host = plan.ranks.empty()
                               ? HostIndex{world_.roll(simulator_.machines.size() - 1)}
                               : plan.node_of(rank).host;
    Simulator::Machine& machine = simulator_.machines[host];
    const bool took_effect =
        is_of_a_rank(fault)
            ? machine.is_connected && strike_rank(fault, rank, machine.agents.back())
            : strike_host(fault, machine) || strike_trun(fault, machine) || strike_launcher(fault);
    if (!took_effect) return;
    injected_.push_back(
        {fault, simulator_.verdicts.size(), rank, spec_.host_list.hosts[host].name});
  });
}

bool Faults::strike_rank(Fault fault, Rank rank, SimulatedAgent& agent) {
  SimulatedAgent::Attempt* attempt = agent.attempt();
  if (attempt == nullptr) return false;
  SimulatedRanks& ranks = attempt->ranks;
  if (fault == Fault::hang || fault == Fault::slow_exit) {
    // If every rank hung, nothing but a time limit could end the job.
    const auto is_a_hang = [&](const Injected& each) {
      return each.fault == Fault::hang && each.attempt == simulator_.verdicts.size();
    };
    if (std::ranges::any_of(injected_, is_a_hang) || !ranks.hang(rank)) return false;
    if (fault == Fault::hang) return true;
    ranks.exit_after(1500ms, rank, crash_status << 8, own_error);
  } else if (!ranks.exit(rank, fault == Fault::kill ? SIGKILL : crash_status << 8, own_error)) {
    return false;
  }
  // Another rank notices, and its exit may well be reported first.
  const Plan& plan = simulator_.job().plan();
  const Rank peer{world_.roll(plan.world_size() - 1)};
  const Simulator::Machine& other = simulator_.machines[plan.node_of(peer).host];
  if (peer != rank && plan.role_of(peer).is_gang && other.is_connected &&
      other.agents.back().attempt() != nullptr) {
    other.agents.back().attempt()->ranks.exit(peer, 1 << 8, lost_peer);
  }
  return true;
}

bool Faults::strike_host(Fault fault, Simulator::Machine& machine) {
  if (fault != Fault::short_cut && fault != Fault::long_cut && fault != Fault::crash) return false;
  const Duration time = fault == Fault::short_cut ? short_time() : long_time();
  machine.cut_until = std::max(machine.cut_until, world_.now() + time);
  if (fault != Fault::crash) return true;
  for (SimulatedAgent& agent : machine.agents) {
    agent.kill();
    if (agent.attempt() != nullptr) agent.attempt()->keeper.kill();
  }
  return true;
}

bool Faults::strike_trun(Fault fault, Simulator::Machine& machine) {
  const bool applies =
      fault == Fault::short_freeze || (fault >= Fault::kill_agent && fault <= Fault::freeze_keeper);
  // The agent and the keeper guard each other, so nothing is promised if both are struck.
  if (!applies || !machine.is_connected || struck_.contains(&machine.agents.back())) return false;
  SimulatedAgent& agent = machine.agents.back();
  const bool hits_keeper = fault == Fault::kill_keeper || fault == Fault::freeze_keeper ||
                           (fault == Fault::short_freeze && world_.one_in(2));
  if (hits_keeper && agent.attempt() == nullptr) return false;
  struck_.insert(&agent);
  if (fault == Fault::kill_agent) {
    agent.kill();
  } else if (fault == Fault::kill_keeper) {
    agent.attempt()->keeper.kill();
  } else {
    Process& process = hits_keeper ? agent.attempt()->keeper.process() : agent.process();
    // A keeper is never thawed in time, so only its agent can end the job.
    const Duration time = hits_keeper ? 3000s : long_time();
    process.freeze(fault == Fault::short_freeze ? short_time() : time);
  }
  return true;
}

bool Faults::strike_launcher(Fault fault) {
  if (fault == Fault::slow_link) {
    // No host's share falls below 256 kbit/s.
    const std::uint64_t rate = simulator_.machines.size() * 32'000;
    simulator_.to_hosts.bytes_per_second = simulator_.to_launcher.bytes_per_second = rate;
  } else if (fault == Fault::offline) {
    const Instant until = world_.now() + long_time();
    for (auto& machine : simulator_.machines)
      machine.cut_until = std::max(machine.cut_until, until);
  } else if (fault == Fault::sleep) {
    simulator_.sleep(long_time());
  } else if (fault == Fault::freeze_launcher) {
    simulator_.launcher.freeze(long_time());
  } else if (fault == Fault::suspend || fault == Fault::interrupt) {
    simulator_.signal(fault == Fault::suspend ? SIGTSTP : SIGINT);
  } else {
    return false;
  }
  return true;
}

bool Faults::explain(std::size_t attempt, const Failure& verdict) const {
  return std::ranges::any_of(
      injected_, [&](const Injected& each) { return accounts_for(each, attempt, verdict); });
}

bool Faults::accounts_for(const Injected& injected, std::size_t attempt,
                          const Failure& verdict) const {
  const Fault fault = injected.fault;
  if (injected.attempt > attempt || fault < Fault::exit) return false;
  if (fault == Fault::interrupt) return verdict.exit_code == exit_status::signal_base + SIGINT;
  const std::set<std::string> struck = hosts_struck(attempt);
  if (is_of_a_rank(fault)) {
    int status = crash_status;
    if (fault == Fault::hang) status = exit_status::timeout;
    if (fault == Fault::kill) status = exit_status::signal_base + SIGKILL;
    // A fault of its host can keep the rank's own status from being known.
    return injected.attempt == attempt && verdict.rank == injected.rank &&
           (verdict.exit_code == status || struck.contains(injected.host));
  }
  if (verdict.exit_code != exit_status::host) return false;
  if (is_of_a_host(fault)) return verdict.host ? verdict.host == injected.host : struck.size() > 1;
  // Before the start, or with one host, a lost network cannot be told from lost hosts.
  if (!verdict.host || !verdict.rank) return true;
  return fault == Fault::offline && simulator_.host_counts.at(attempt) <= struck.size() + 1;
}

std::set<std::string> Faults::hosts_struck(std::size_t attempt) const {
  std::set<std::string> hosts;
  for (const Injected& each : injected_) {
    if (is_of_a_host(each.fault) && each.attempt <= attempt) hosts.insert(each.host);
  }
  return hosts;
}

bool Faults::doom(std::size_t attempt) const {
  return spec_.request.roles.back().is_gang &&
         std::ranges::any_of(injected_, [&](const Injected& each) {
           return each.attempt == attempt && is_of_a_rank(each.fault);
         });
}

}  // namespace trun::sim
