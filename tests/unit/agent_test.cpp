// The agent's state machine, one event at a time. The simulator tries it in whole jobs.
#include <csignal>

#include "orchestrator/agent/host_machine.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

/// An agent that has been surveyed, with a lease of 10 s and a grace of 2 s.
struct SurveyedAgent {
  SurveyedAgent() { receive(Survey{.host_timeout = 10s, .orphan_grace = 2s, .command = {"x"}}); }

  void step(HostEvent event) {
    actions = machine.step(std::move(event), now);
    machine.check_invariants();
  }
  void receive(ToAgent message) { step(host_event::Received{std::move(message)}); }
  void tick_after(Duration time) {
    now += time;
    step(host_event::Tick{});
  }
  void start_two_ranks() {
    receive(Start{});
    step(host_event::Reported{Started{.pids = {100, 101}}});
  }

  template <class Action>
  [[nodiscard]] bool did() const {
    return count_holding<Action>(actions) > 0;
  }
  template <class Message>
  [[nodiscard]] std::optional<Message> sent() const {
    return find_inside<Message>(actions, &host_action::Send::message);
  }
  template <class Order>
  [[nodiscard]] std::optional<Order> ordered() const {
    return find_inside<Order>(actions, &host_action::OrderKeeper::order);
  }

  Instant now = Instant() + 3600s;
  HostMachine machine{now};
  HostActions actions;
};

TEST_CASE_FIXTURE(SurveyedAgent, "a lease runs from the sending of the echoed heartbeat") {
  tick_after(1s);
  const Heartbeat heartbeat = sent<Heartbeat>().value();
  now += 8s;
  receive(heartbeat);
  tick_after(1999ms);
  CHECK_FALSE(sent<Leaving>());
  tick_after(1ms);
  CHECK(sent<Leaving>());
  CHECK(did<host_action::Exit>());
}

TEST_CASE_FIXTURE(SurveyedAgent, "an order to start that is older than the lease is not obeyed") {
  now += 11s;
  receive(Start{});
  CHECK_FALSE(did<host_action::StartRanks>());
  CHECK(did<host_action::Exit>());
}

TEST_CASE_FIXTURE(SurveyedAgent, "an agent without a launcher exits only after its ranks") {
  start_two_ranks();
  step(host_event::LauncherGone{});
  CHECK(ordered<Stop>().value().grace == 2s);
  CHECK_FALSE(did<host_action::Exit>());
  step(host_event::KeeperExited{0});
  CHECK(did<host_action::Exit>());
}

TEST_CASE_FIXTURE(SurveyedAgent, "the agent kills the ranks when its keeper overruns a stop") {
  start_two_ranks();
  receive(Stop{1s});
  tick_after(1s);
  CHECK_FALSE(did<host_action::KillDescendants>());
  tick_after(300ms);
  CHECK(did<host_action::KillDescendants>());
  step(host_event::Cleared{});
  CHECK(count_holding<host_action::ReportExit>(actions) == 2);
  CHECK(sent<Finished>());
}

TEST_CASE_FIXTURE(SurveyedAgent, "the death of the keeper is reported as the host's") {
  start_two_ranks();
  step(host_event::KeeperExited{SIGKILL});
  check_mentions(sent<Leaving>().value().reason, "SIGKILL");
  step(host_event::Cleared{});
  CHECK_FALSE(did<host_action::ReportExit>());
}

TEST_CASE_FIXTURE(SurveyedAgent, "paused ranks go on only after a fresh heartbeat is echoed") {
  start_two_ranks();
  tick_after(1s);
  const Heartbeat stale = sent<Heartbeat>().value();
  receive(Pause{true});
  step(host_event::Reported{Pause{true}});
  tick_after(3600s);
  CHECK_FALSE(sent<Leaving>());

  receive(Pause{false});
  const Heartbeat fresh = sent<Heartbeat>().value();
  receive(stale);
  CHECK_FALSE(ordered<Pause>());
  receive(fresh);
  CHECK_FALSE(ordered<Pause>().value().paused);
}

TEST_CASE_FIXTURE(SurveyedAgent, "what has happened to the GPUs is sent before Finished") {
  start_two_ranks();
  receive(Stop{.grace = 1s, .checks_gpus = true});
  CHECK(did<host_action::CheckGpus>());
  step(host_event::KeeperExited{0});
  CHECK_FALSE(sent<Finished>());
  step(host_event::GpusChecked{{{{0, "has vanished"}}}});
  CHECK(sent<GpuTroubles>());
  CHECK(sent<Finished>());
}

TEST_CASE_FIXTURE(SurveyedAgent, "a second start is refused") {
  start_two_ranks();
  CHECK_THROWS_AS(receive(Start{}), ProtocolError);
}

}  // namespace
}  // namespace trun
