#include "orchestrator/rendezvous/rendezvous.hpp"

#include "orchestrator/hosts/load.hpp"
#include "orchestrator/plan/planner.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

struct ThreeRanks {
  Rendezvous::Replies barrier(Rank rank, const char* name, Duration at = 0s) {
    const Signature signature{.name = name, .world_size = 3};
    return rendezvous.arrive({{rank, ++serial}, {.signature = signature}}, Instant() + at);
  }

  std::vector<Host> hosts = load_hosts("a:2,b:1", "/").hosts;
  Plan plan = make_plan(hosts, assumed_facts(hosts), {});
  Rendezvous rendezvous{plan, 30s};
  std::uint64_t serial = 0;
};

TEST_CASE_FIXTURE(ThreeRanks, "a barrier opens with the last rank, time after time") {
  for (int round = 0; round < 3; ++round) {
    CHECK(barrier(Rank{2}, "x").empty());
    CHECK(barrier(Rank{0}, "x").empty());
    const auto replies = barrier(Rank{1}, "x");
    CHECK(replies.at(0).tickets.size() == 3);
    CHECK(replies.at(0).result.status == CallStatus::ok);
  }
}

TEST_CASE_FIXTURE(ThreeRanks, "a timeout runs from the first arrival and names the absent") {
  barrier(Rank{0}, "x");
  barrier(Rank{1}, "x", 20s);
  CHECK(!rendezvous.is_overdue(Instant() + 29s));
  CHECK(rendezvous.is_overdue(Instant() + 30s));
  CHECK(rendezvous.time_out(rendezvous.waiting().value().missing).at(0).result.message ==
        "barrier 'x' timed out after 30s waiting for rank 2 on b");
  SUBCASE("the late rank hears of it") {
    CHECK(barrier(Rank{2}, "x", 31s).at(0).result.status == CallStatus::timeout);
  }
  SUBCASE("or joins the others' second try") {
    barrier(Rank{0}, "x", 31s);
    barrier(Rank{1}, "x", 31s);
    CHECK(barrier(Rank{2}, "x", 32s).at(0).result.status == CallStatus::ok);
  }
}

TEST_CASE_FIXTURE(ThreeRanks, "every rank hears of a mismatch, and they stay in step") {
  barrier(Rank{0}, "x");
  const std::string message = barrier(Rank{2}, "y").at(0).result.message;
  CHECK(message ==
        "ranks disagree: rank 0 on a called barrier 'x', but rank 2 on b called barrier 'y'");
  CHECK(barrier(Rank{0}, "next").empty());
  CHECK(barrier(Rank{1}, "x").at(0).result.message == message);
  CHECK(barrier(Rank{1}, "next").empty());
  CHECK(barrier(Rank{2}, "next").at(0).result.status == CallStatus::ok);
}

TEST_CASE_FIXTURE(ThreeRanks, "an exit fails only the collectives that wait for that rank") {
  barrier(Rank{0}, "x");
  CHECK(rendezvous.rank_exited(Rank{0}).empty());
  barrier(Rank{1}, "x");
  CHECK(barrier(Rank{2}, "x").at(0).result.status == CallStatus::ok);
  CHECK(barrier(Rank{1}, "x").at(0).result.ranks == std::vector{Rank{0}});
}

}  // namespace
}  // namespace trun
