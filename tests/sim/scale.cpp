// `sim_scale HOSTS`: the launcher's cost to plan and start a job of 8 ranks a host, in which every
// rank makes a Worker and passes a barrier.
#include <sys/resource.h>

#include <cstdio>

#include "base/text.hpp"
#include "orchestrator/hosts/load.hpp"
#include "tests/sim/simulator.hpp"
#include "worker/core/roster.hpp"

int main(int argc, char** argv) {
  using namespace trun;
  try {
    JobSpec spec;
    spec.command = {"train"};
    spec.host_list = load_hosts(formatted("h[1-{}]:8", argc > 1 ? argv[1] : "1000"), "/");
    sim::World world(1);
    const worker::RankInfo info{
        .host = "h1000", .kernel = "0123abcd", .endpoint = "10.0.3.232:40000"};
    world.program.join_payloads = {encode(info), encode(worker::Readiness{})};
    const Instant began = Clock::now();
    sim::Simulator simulator(world, spec);
    const auto planning = Clock::now() - began;
    simulator.run();
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    std::printf("%zu hosts: %.3f s; %zu MB of results to send; %ld MB with the simulated hosts\n",
                spec.host_list.hosts.size(),
                std::chrono::duration<double>(planning + simulator.time_in_job()).count(),
                simulator.payload_bytes_sent / 1'000'000, usage.ru_maxrss / 1024);
    return world.broken_rule.empty() ? simulator.job().status().exit_code.value_or(1) : 1;
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
