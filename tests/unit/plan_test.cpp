#include "orchestrator/files/project.hpp"
#include "orchestrator/hosts/load.hpp"
#include "orchestrator/plan/addresses.hpp"
#include "orchestrator/plan/planner.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

/// "a:2 b:1" for hosts that have `gpus` GPUs each.
std::string placed(const char* list, const PlanRequest& request, std::uint32_t gpus = 0) {
  const std::vector<Host> hosts = eligible_hosts(load_hosts(list, "/").hosts, request).hosts;
  Facts facts;
  for (std::uint32_t index = 0; index < gpus; ++index) facts.gpus.push_back({.index = index});
  std::vector<std::string> nodes;
  const std::string error = error_of([&] {
    for (const Node& node : make_plan(hosts, HostFacts(hosts.size(), facts), request).nodes) {
      nodes.push_back(formatted("{}:{}", node.name, node.rank_count));
    }
  });
  return error + join(nodes, " ");
}

TEST_CASE("policies") {
  using enum Placement;
  CHECK(placed("a:8,b:2", {}) == "a:8 b:2");
  CHECK(placed("a:4,b:4,c:4", {.ranks = 5}) == "a:4 b:1");
  CHECK(placed("a:1,b:4,c:4", {.ranks = 6, .placement = spread}) == "a:1 b:3 c:2");
  CHECK(placed("a:2,b:4,c:8", {.ranks = 3, .placement = strict_pack}) == "b:3");
  CHECK(placed("a:4,b:4,c:4", {.ranks = 2, .placement = strict_spread}) == "a:1 b:1");
  CHECK(placed("a:4,b:4", {.placement = strict_spread}) == "a:1 b:1");
  check_mentions(placed("a:2,b:2", {.ranks = 3, .placement = strict_pack}), "one host with room");
  check_mentions(placed("a:2,b:2", {.ranks = 3, .placement = strict_spread}), "has 2 hosts");
}

TEST_CASE("without slots, GPUs decide and the rest is shared evenly") {
  CHECK(placed("a,b", {}) == "a:1 b:1");
  CHECK(placed("a,b", {}, 4) == "a:4 b:4");
  CHECK(placed("a,b,c", {.ranks = 7}) == "a:3 b:2 c:2");
  CHECK(placed("a:1,b,c", {.ranks = 7}) == "a:1 b:3 c:3");
  CHECK(placed("a,b", {.ranks_per_host = 3}, 8) == "a:3 b:3");
  check_mentions(placed("a:2,b", {.ranks_per_host = 3}), "does not fit on a");
}

TEST_CASE("--gpus-per-rank limits placement") {
  CHECK(placed("a,b:1", {.gpus_per_rank = 2}, 5) == "a:2 b:1");
  CHECK(placed("a", {.gpus_per_rank = 0.4}, 2) == "a:4");
  CHECK(placed("a", {.gpus_per_rank = 0.1}, 1) == "a:10");
  check_mentions(placed("a", {.ranks = 3, .gpus_per_rank = 1}, 2), "slots for 2");
}

TEST_CASE("affinity chooses hosts but never reorders ranks") {
  const LabelRule last_two = LabelRule::parse("name=n[2-3]");
  CHECK(placed("n[1-3]:2", {.ranks = 5, .prefer = {last_two}}) == "n1:1 n2:2 n3:2");
  CHECK(placed("n[1-3]:2", {.ranks = 3, .placement = Placement::spread, .prefer = {last_two}}) ==
        "n2:2 n3:1");
  CHECK(placed("n[1-3]", {.select = {last_two}, .exclude = {"n3"}}) == "n2:1");
}

TEST_CASE("probing grows with the hosts, and covers every pair of a small cluster") {
  for (const std::uint32_t count : {2U, 3U, 4U, 5U, 6U, 7U, 100U, 1000U}) {
    std::size_t probes = 0;
    for (std::uint32_t node = 0; node < count; ++node) probes += witnesses_of(node, count).size();
    CHECK(probes <= 6 * count);
    if (count <= 6) CHECK(probes == count * (count - 1));
  }
}

TEST_CASE("the fastest network wins if it answers, and a dead one costs little time") {
  const std::vector<Host> hosts = load_hosts("a,b", "/").hosts;
  HostFacts facts;
  for (const char* last : {"1", "2"}) {
    facts.emplace_back(
        Facts{.addresses = {{"eth0", std::string("10.0.0.") + last, 24, 1000, true, 1},
                            {"ib0", std::string("10.1.0.") + last, 24, 200000, false, 1}},
              .network_stack = last});
  }
  const Plan plan = make_plan(hosts, facts, {});
  AddressChoice choice(plan, facts, std::nullopt);
  const auto probes = choice.probes();
  const auto answer = [&](std::string_view network) {
    for (const auto& [witness, probe] : probes) {
      for (const ProbeTarget& target : probe.targets) {
        if (target.address.starts_with(network)) choice.record(witness, {target, ""}, Instant());
      }
    }
  };
  answer("10.0.");
  CHECK(!choice.settled(Instant() + 100ms));
  CHECK(choice.settled(Instant() + 1s));
  CHECK(choice.addresses()[1].address == "10.0.0.2");
  answer("10.1.");
  CHECK(choice.settled(Instant()));
  CHECK(choice.addresses()[1].interface == "ib0");
}

TEST_CASE("which arguments are the program's files") {
  using Places = std::vector<std::size_t>;
  CHECK(program_arguments({"./train", "data.txt"}) == Places{0});
  CHECK(program_arguments({"cat", "data.txt"}).empty());
  CHECK(program_arguments({".venv/bin/python3.11", "-u", "-W", "ignore", "a.py", "b.py"}) ==
        Places{4});
  CHECK(program_arguments({"./wrap", "python", "-Xfaulthandler", "a.py"}) == Places{0, 3});
  CHECK(program_arguments({"python", "-m", "module"}).empty());
  CHECK(program_arguments({"bash", "-ec", "a.sh"}).empty());
}

}  // namespace
}  // namespace trun
