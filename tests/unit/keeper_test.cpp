// The keeper's start and stop sequences, one event at a time.
#include <csignal>

#include "orchestrator/agent/keeper/keeper_machine.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

struct KeeperOfTwo {
  void step(const KeeperEvent& event) {
    actions = machine.step(event, now);
    machine.check_invariants();
  }
  void order(KeeperOrder order) { step(keeper_event::Ordered{order}); }
  void tick_after(Duration time, bool has_awaited_process = false) {
    now += time;
    step(keeper_event::Tick{.has_children = true, .has_awaited_process = has_awaited_process});
  }
  void start_rank(std::uint32_t rank) {
    tick_after(0ms);
    REQUIRE(did<keeper_action::StartRank>());
    step(keeper_event::RankStarted{Rank{rank}, 100 + static_cast<ProcessId>(rank)});
  }
  void start_both() {
    order(KeeperLease{60s});
    start_rank(0);
    start_rank(1);
  }

  template <class Action>
  [[nodiscard]] bool did() const {
    return count_holding<Action>(actions) > 0;
  }
  template <class Report>
  [[nodiscard]] std::optional<Report> told() const {
    return find_inside<Report>(actions, &keeper_action::Tell::report);
  }

  KeeperTask task{.roles = {KeeperRole{}}, .ranks = {KeeperRank{}, KeeperRank{}}};
  KeeperMachine machine{task};
  Instant now;
  std::vector<KeeperAction> actions;
};

TEST_CASE_FIXTURE(KeeperOfTwo, "no rank starts without a lease that still runs") {
  tick_after(1s);
  CHECK(actions.empty());
  order(KeeperLease{500ms});
  tick_after(0ms);
  CHECK_FALSE(did<keeper_action::StartRank>());
}

TEST_CASE_FIXTURE(KeeperOfTwo, "an early exit is reported after the start") {
  order(KeeperLease{60s});
  start_rank(0);
  step(keeper_event::Reaped{100, 7 << 8});
  CHECK(actions.empty());
  start_rank(1);
  CHECK(told<Started>().value().pids == std::vector<ProcessId>{100, 101});
  CHECK(told<RankExited>().value().wait_status == 7 << 8);
}

TEST_CASE_FIXTURE(KeeperOfTwo,
                  "a stop ends the groups, then the strays, and then all that is left") {
  start_both();
  order(Stop{30s});
  tick_after(0ms);
  CHECK(did<keeper_action::TerminateGroups>());
  step(keeper_event::Reaped{100, SIGTERM});
  CHECK(told<RankExited>().value().signal_sent == SIGTERM);
  step(keeper_event::Reaped{101, SIGTERM});

  tick_after(5s, /*has_awaited_process=*/true);
  CHECK(actions.empty());
  tick_after(1s);
  CHECK(did<keeper_action::SignalDescendants>());
  tick_after(300ms);
  CHECK(did<keeper_action::KillDescendants>());
  step(keeper_event::Cleared{});
  CHECK(told<Finished>());
  CHECK(machine.is_done());
}

TEST_CASE_FIXTURE(KeeperOfTwo, "a grace does not run during a pause") {
  start_both();
  order(Stop{5s});
  tick_after(4s);
  order(Pause{true});
  tick_after(20s);
  order(Pause{false});
  tick_after(999ms);
  CHECK_FALSE(did<keeper_action::KillDescendants>());
  tick_after(1ms);
  CHECK(did<keeper_action::KillDescendants>());
}

TEST_CASE_FIXTURE(KeeperOfTwo,
                  "the keeper kills the ranks and a frozen agent when its lease ends") {
  start_both();
  CHECK(machine.next_tick() == Instant() + 60s);
  tick_after(60s);
  CHECK(did<keeper_action::KillAgent>());
  CHECK(did<keeper_action::KillDescendants>());
}

}  // namespace
}  // namespace trun
