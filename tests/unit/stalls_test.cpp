// Which waits of ranks prove a deadlock, and which do not.
#include "orchestrator/rendezvous/stalls.hpp"

#include "orchestrator/hosts/load.hpp"
#include "orchestrator/plan/planner.hpp"
#include "orchestrator/rendezvous/protocol_1.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

Report wait_for_peer(Rank peer, OperationKind operation, bool on_gpu) {
  return {.position = {.group = 1},
          .description = "any wording",
          .peer = peer,
          .only_peer = true,
          .operation = operation,
          .on_gpu = on_gpu};
}

Report upgraded(std::string description, std::optional<Rank> peer, bool only_peer) {
  Report report{.position = {.group = 1},
                .description = std::move(description),
                .peer = peer,
                .only_peer = only_peer};
  upgrade_protocol_1_report(report);
  return report;
}

struct TwoWaitingRanks {
  /// Returns what each alarmed rank is told by then.
  std::vector<CallResult> alarms_at(Instant now) {
    std::vector<CallResult> results;
    for (const RankAlarm& alarm : stalls.judge(std::nullopt, now).alarms) {
      results.insert(results.end(), alarm.waits.size(), alarm.result);
    }
    return results;
  }
  /// Returns the alarms that sound when the ranks have waited for 20 seconds.
  std::vector<CallResult> alarms_for(Report first, Report second) {
    first.serial = second.serial = ++serial;
    stalls.report(Rank{0}, first, Instant());
    stalls.report(Rank{1}, second, Instant());
    return alarms_at(Instant() + 20s);
  }
  /// Tells whether rank 0's wait is taken for a deadlock with rank 1, which is in a barrier.
  bool conflicts_with_barrier(const Report& report) {
    stalls.report(Rank{0}, report, Instant());
    const Rendezvous::Waiting barrier{.signature = {},
                                      .since = Instant(),
                                      .missing = {Rank{0}},
                                      .callers = {Rank{1}},
                                      .positions = {{.group = 1}}};
    return stalls.judge(barrier, Instant() + 20s).round.has_value();
  }

  std::vector<Host> hosts = load_hosts("a:2", "/").hosts;
  Plan plan = make_plan(hosts, assumed_facts(hosts), {});
  Stalls stalls{plan, 60s, 10s};
  std::uint64_t serial = 0;
};

TEST_CASE_FIXTURE(TwoWaitingRanks, "ranks that both send, or both receive, are deadlocked") {
  for (const OperationKind kind : {OperationKind::send, OperationKind::recv}) {
    const auto alarms =
        alarms_for(wait_for_peer(Rank{1}, kind, false), wait_for_peer(Rank{0}, kind, false));
    REQUIRE(alarms.size() == 2);
    CHECK(alarms[0].status == CallStatus::mismatch);
  }
}

TEST_CASE_FIXTURE(TwoWaitingRanks, "a send and its receive are no deadlock, however slow") {
  CHECK(alarms_for(wait_for_peer(Rank{1}, OperationKind::send, false),
                   wait_for_peer(Rank{0}, OperationKind::recv, false))
            .empty());
}

TEST_CASE_FIXTURE(TwoWaitingRanks, "a sendrecv on a busy GPU is no deadlock, but can time out") {
  const Report second = wait_for_peer(Rank{0}, OperationKind::sendrecv, true);
  CHECK(alarms_for(wait_for_peer(Rank{1}, OperationKind::recv, false), second).empty());
  CHECK(alarms_for(wait_for_peer(Rank{1}, OperationKind::sendrecv, true), second).empty());
  const auto alarms = alarms_at(Instant() + 60s);
  REQUIRE(alarms.size() == 2);
  CHECK(alarms[0].status == CallStatus::timeout);
}

TEST_CASE_FIXTURE(TwoWaitingRanks, "a sender may be in a barrier while the receiver's GPU works") {
  CHECK(!conflicts_with_barrier(wait_for_peer(Rank{1}, OperationKind::recv, true)));
  CHECK(conflicts_with_barrier(wait_for_peer(Rank{1}, OperationKind::recv, false)));
}

TEST_CASE_FIXTURE(TwoWaitingRanks, "the first library's sendrecv on a GPU is no deadlock either") {
  CHECK(alarms_for(upgraded("sendrecv of 4 int8 on a GPU to rank 1 from rank 1", Rank{1}, true),
                   upgraded("sendrecv of 4 int8 on a GPU to rank 0 from rank 0", Rank{0}, true))
            .empty());
}

TEST_CASE_FIXTURE(TwoWaitingRanks, "a rank whose GPU has not come to the call is the absent one") {
  Report wait{.position = {.group = 1, .entered = 1}, .on_gpu = true};
  wait.has_gpu_arrived = true;
  stalls.report(Rank{0}, wait, Instant());
  wait.has_gpu_arrived = false;
  stalls.report(Rank{1}, wait, Instant());
  const auto alarms = alarms_at(Instant() + 61s);
  REQUIRE(alarms.size() == 2);
  CHECK(alarms[0].ranks == std::vector{Rank{1}});
}

TEST_CASE_FIXTURE(TwoWaitingRanks, "a rank that has finished a queued call is not absent") {
  const Position position{.group = 1, .entered = 1};
  stalls.report(Rank{0}, {.position = position, .on_gpu = true}, Instant());
  CHECK(stalls.longest(std::nullopt, Instant() + 1s).value().missing == std::vector{Rank{1}});
  stalls.report(Rank{1},
                {.kind = Report::Kind::resumed, .position = position, .has_finished = true},
                Instant());
  CHECK(stalls.longest(std::nullopt, Instant() + 1s).value().missing.empty());
}

TEST_CASE("the first library's waits keep their names, which were their first words") {
  for (const std::string_view description :
       {"allreduce (sum) of 1 int8", "broadcast of 1 int8 from root 0",
        "reduce (max) of 1 int8 to root 0", "allgather of 1 int8",
        "reduce_scatter (sum) of 1 int8 per rank", "alltoall of 1 int8 per rank",
        "send of 1 int8 to rank 1", "recv of 1 int8 from rank 1",
        "sendrecv of 1 int8 to rank 1 from rank 1", "NCCL's initialisation",
        "ShuffleLoader's next round"}) {
    const Report report = upgraded(std::string(description), Rank{1}, false);
    CHECK(name_of(report.operation.value()) == split(description, ' ').front());
  }
}

TEST_CASE("the first library's collective waits for the GPU only once it names no peer") {
  CHECK(!upgraded("allreduce (sum) of 1 int8 on a GPU", Rank{1}, false).on_gpu);
  CHECK(upgraded("allreduce (sum) of 1 int8 on a GPU", std::nullopt, false).on_gpu);
}

TEST_CASE("the wording of a report that names its operation decides nothing") {
  Report report{.description = "send of 1 int8 on a GPU", .operation = OperationKind::recv};
  upgrade_protocol_1_report(report);
  CHECK(report.operation == OperationKind::recv);
  CHECK(!report.on_gpu);
}

}  // namespace
}  // namespace trun
