#include <set>

#include "orchestrator/hosts/load.hpp"
#include "tests/sim/simulator.hpp"
#include "tests/unit/support.hpp"
#include "transport/process.hpp"

namespace trun::sim {
namespace {

JobSpec random_job(World& world) {
  const std::uint32_t hosts = 1 + world.roll(4);
  const std::uint32_t slots = 1 + world.roll(2);
  JobSpec spec;
  spec.command = {"train"};
  spec.host_list = load_hosts(formatted("h[1-{}]:{}", hosts, slots), "/");
  if (world.roll(1) == 0) spec.request.ranks = 1 + world.roll(hosts * slots - 1);
  spec.timing = {.host_timeout = 3s,
                 .barrier_timeout = 8s,
                 .timeout = 60s,
                 .interrupt_grace = 2s,
                 .failure_grace = 1s};
  spec.restarts.most = world.roll(3);
  if (world.roll(1) == 0) spec.restarts.min_hosts = 1 + world.roll(hosts - 1);
  world.barriers = 1 + world.roll(2);
  return spec;
}

bool names_its_fault(const Simulator::Attempt& attempt) {
  const auto& [fault, rank, host, verdict] = attempt;
  if (fault == Fault::none || fault == Fault::short_cut || fault == Fault::suspend)
    return !verdict || contains(verdict->reason, "(--timeout)");
  if (!verdict) return false;
  if (contains(verdict->reason, "(--timeout)"))
    return true;  // A lone rank that hangs, or many restarts.
  if (fault == Fault::interrupt) return verdict->exit_code == 130;
  if (fault == Fault::crash || fault == Fault::long_cut)
    return verdict->kind == FailureKind::host && verdict->host == host;
  const int code = fault == Fault::hang ? exit_status::timeout : fault == Fault::kill ? 137 : 7;
  return verdict->rank == rank && verdict->exit_code == code;
}

TEST_CASE("simulated jobs end, never overlap, and name the fault") {
  // TRUN_SEEDS=FIRST-LAST runs others.
  const std::string chosen = environment_value("TRUN_SEEDS");
  const auto ends = split(chosen, '-');
  std::set<Fault> seen;
  for (std::uint64_t seed = parse_unsigned(ends.front()).value_or(1);
       seed <= parse_unsigned(ends.back()).value_or(12000); ++seed) {
    INFO("seed ", seed);
    World world(seed);
    const JobSpec spec = random_job(world);
    Simulator simulator(world, spec);
    for (std::uint32_t count = world.roll(3); count > 0; --count) {
      simulator.faults.push_back(
          static_cast<Fault>(world.roll(static_cast<std::size_t>(Fault::interrupt))));
    }
    const bool scattered = seed % 3 == 0;
    if (scattered) simulator.scatter(1 + world.roll(5));
    REQUIRE_NOTHROW(simulator.run());
    REQUIRE(world.broken_rule == "");
    REQUIRE(simulator.attempts().size() <= spec.restarts.most + 1);
    for (const Simulator::Attempt& attempt : simulator.attempts()) {
      seen.insert(attempt.fault);
      REQUIRE_MESSAGE((scattered || names_its_fault(attempt)), "fault ",
                      static_cast<int>(attempt.fault), " at rank ", attempt.rank, ": ",
                      attempt.verdict.value_or(Failure{}).reason);
    }
  }
  CHECK((!chosen.empty() || seen.size() == static_cast<std::size_t>(Fault::interrupt) + 1));
}

}  // namespace

}  // namespace trun::sim
