// Runs thousands of random jobs with random faults.
#include "tests/sim/seeds.hpp"

#include <set>

#include "orchestrator/hosts/load.hpp"
#include "tests/sim/faults.hpp"
#include "tests/unit/support.hpp"

namespace trun::sim {
namespace {

constexpr std::uint64_t usual_seed_count = 20000;

JobSpec random_job(World& world) {
  const std::uint32_t hosts = 1 + world.roll(world.one_in(12) ? 31 : 4);
  const std::uint32_t slots = 1 + world.roll(2);
  JobSpec spec;
  spec.command = {"train"};
  spec.host_list = load_hosts(formatted("h[1-{}]:{}", hosts, slots), "/");
  if (world.one_in(2)) spec.request.ranks = 1 + world.roll(hosts * slots - 1);
  if (world.one_in(4)) spec.request.roles = pool_roles();
  spec.timing = {.host_timeout = 6s,
                 .barrier_timeout = 40s,
                 .timeout = 900s,
                 .interrupt_grace = 2s,
                 .failure_grace = 1s};
  spec.restarts.most = world.roll(3);
  if (world.one_in(3)) spec.restarts.min_hosts = 1 + world.roll(hosts - 1);
  world.program.steps = 1 + world.roll(2);
  return spec;
}

/// Gives some jobs files or output, and some of those a link that needs many leases for them.
void add_traffic(World& world, JobSpec& spec, Simulator& simulator) {
  const bool is_slow = world.one_in(10);
  if (world.one_in(is_slow ? 2 : 6)) {
    spec.project.sync = true;
    const std::uint64_t files = 1 + world.roll(7);
    spec.stage.project = {.manifest = {.size = files * (is_slow ? 60'000U : 100U)}};
  }
  if (world.one_in(2)) world.program.bytes_per_step = is_slow ? 60'000 : 100;
  if (!is_slow) return;
  const std::uint64_t rate = simulator.machines.size() * 32'000;
  simulator.to_hosts.bytes_per_second = simulator.to_launcher.bytes_per_second = rate;
}

/// Aims at the connecting, at the moment between the plan and the start, and at running ranks.
void plan_faults(World& world, Simulator& simulator, Faults& faults) {
  if (world.one_in(4)) faults.inject_after(world.up_to(world.one_in(2) ? 300ms : 15s));
  simulator.on_planned = [&] {
    if (world.one_in(6)) faults.inject_after(0ms);
  };
  simulator.on_running = [&] {
    if (!world.one_in(4)) faults.inject_after(world.up_to(400ms));
    if (world.one_in(4)) faults.inject_after(world.up_to(8s));
  };
}

std::string describe(const Faults& faults) {
  std::string text;
  for (const Faults::Injected& each : faults.injected()) {
    text += formatted("fault {} in attempt {}, at rank {} on {}; ", static_cast<int>(each.fault),
                      each.attempt, each.rank, each.host);
  }
  return text;
}

void check_verdicts(const Simulator& simulator, const Faults& faults) {
  for (std::size_t attempt = 0; attempt < simulator.verdicts.size(); ++attempt) {
    const std::optional<Failure>& verdict = simulator.verdicts[attempt];
    INFO("attempt ", attempt, ": ", verdict.value_or(Failure{}).reason);
    REQUIRE((verdict ? faults.explain(attempt, *verdict) : !faults.doom(attempt)));
  }
}

TEST_CASE("simulated jobs end, never overlap, lose no output, and name the fault") {
  const Seeds seeds(usual_seed_count);
  std::set<Fault> seen;
  for (std::uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
    World world(seed);
    JobSpec spec = random_job(world);
    Simulator simulator(world, spec);
    add_traffic(world, spec, simulator);
    Faults faults(world, spec, simulator);
    plan_faults(world, simulator, faults);
    INFO("seed ", seed);
    REQUIRE_NOTHROW(simulator.run());
    INFO(describe(faults));
    REQUIRE(world.broken_rule == "");
    check_verdicts(simulator, faults);
    const auto is_harmless = [](const Faults::Injected& each) { return each.fault < Fault::exit; };
    if (std::ranges::all_of(faults.injected(), is_harmless)) {
      REQUIRE(simulator.bytes_shown == world.bytes_printed);
    }
    for (const Faults::Injected& each : faults.injected()) seen.insert(each.fault);
  }
  CHECK((!seeds.are_usual || seen.size() == fault_count));
}

/// Has the ranks of the running attempt save again and again. Each host writes its shard at its
/// own pace, and then the first one writes the marker.
class Saver {
 public:
  Saver(World& world, Simulator& simulator) : world_(world), simulator_(simulator) {}

  void save_soon() {
    world_.after(150ms + world_.up_to(400ms), [this, attempt = simulator_.host_counts.size()] {
      if (attempt == simulator_.host_counts.size()) save();
    });
  }

 private:
  void save() {
    const std::vector<Node>& nodes = simulator_.job().plan().nodes;
    const auto number = static_cast<std::uint32_t>(world_.shards_by_save.size() + 1);
    world_.shards_by_save[number] = nodes.size();
    const auto left = std::make_shared<std::size_t>(nodes.size());
    for (std::size_t shard = 0; shard < nodes.size(); ++shard) {
      const std::string path = formatted("__{}_0.distcp", shard);
      const HostIndex host = nodes[shard].host;
      const Duration start = world_.up_to(world_.one_in(5) ? 600ms : 30ms);
      later(start, host, [=, this] { world_.disks.at(host).write(path, number, true); });
      later(start + 1ms + world_.up_to(100ms), host, [=, this, first = nodes.front().host] {
        world_.disks.at(host).write(path, number, false);
        if (--*left > 0) return;
        later(1ms, first, [=, this] {
          world_.disks.at(first).write(".metadata", number, false);
          save_soon();
        });
      });
    }
  }

  /// Only ranks that still run do the deed.
  void later(Duration delay, HostIndex host, const Deed& deed) {
    const auto attempt = [this, host] {
      const auto& agents = simulator_.machines[host].agents;
      return agents.empty() ? nullptr : agents.back().attempt();
    };
    world_.after(delay, [=, began = attempt()] {
      if (began != nullptr && attempt() == began && !began->ranks.empty()) deed();
    });
  }

  World& world_;
  Simulator& simulator_;
};

TEST_CASE("simulated jobs commit only whole saves, and every attempt begins with the last") {
  const Seeds seeds(3000);
  std::size_t resumed = 0;
  for (std::uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
    World world(seed);
    JobSpec spec = random_job(world);
    spec.request.roles = PlanRequest().roles;
    spec.checkpoints = {"out"};
    spec.restarts.most = 3;
    world.program.steps = 5 + world.roll(20);
    Simulator simulator(world, spec);
    for (HostIndex host{}; host < simulator.machines.size(); ++host)
      world.disks.try_emplace(host, world, host);
    Faults faults(world, spec, simulator);
    Saver saver(world, simulator);
    const bool has_faults = !world.one_in(5);
    if (!has_faults && simulator.machines.size() > 1) world.copies_due = 2;
    world.have_ranks_succeeded = [&] {
      return simulator.job().status().state == State::stopping && !simulator.job().status().failure;
    };
    simulator.on_planned = [&] {
      const auto& last = simulator.job().status().checkpoint;
      const std::uint32_t due = last ? world.saves_by_generation.at(last->generation) : 0;
      resumed += due > 0 ? 1 : 0;
      for (const Node& node : simulator.job().plan().nodes) {
        world.require(world.disks.at(node.host).save_in_folder() == due,
                      "a host has the last save");
      }
    };
    simulator.on_running = [&] {
      saver.save_soon();
      if (has_faults && !world.one_in(3)) faults.inject_after(world.up_to(3s));
      if (has_faults && world.one_in(4)) faults.inject_after(world.up_to(10s));
    };
    INFO("seed ", seed);
    REQUIRE_NOTHROW(simulator.run());
    INFO(describe(faults));
    REQUIRE(world.broken_rule == "");
    REQUIRE((has_faults || simulator.job().status().exit_code == 0));
  }
  CHECK(resumed > (seeds.last + 1 - seeds.first) / 10);
}

}  // namespace
}  // namespace trun::sim
