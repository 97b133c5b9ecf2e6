#include "orchestrator/job/blame.hpp"

#include <csignal>
#include <utility>

#include "orchestrator/job/status.hpp"
#include "orchestrator/job/stderr_tail.hpp"
#include "orchestrator/plan/planner.hpp"
#include "tests/unit/support.hpp"
#include "transport/protocol/rank_messages.hpp"

namespace trun {
namespace {

std::string traceback(const std::string& error, int frames = 1) {
  std::string text = "[rank1]: Traceback (most recent call last):\n";
  for (int frame = 0; frame < frames; ++frame) text += "[rank1]:   File \"a.py\", line 1, in f\n";
  return text + "[rank1]: " + error + "\n";
}

std::string closed_by_peer() {
  return traceback("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer");
}

struct ThreeRanks {
  ThreeRanks() { plan.add_node({.name = "a", .slots_used = 3}); }

  void exit(Rank rank, int code, const std::string& tail) {
    blame.add(RankExited{rank, code << 8, 0, tail}, 10, {});
  }
  void stopped(Rank rank, const std::string& tail = "") {
    blame.add({rank, SIGTERM, SIGTERM, tail}, 10, {});
  }

  Plan plan;
  Blame blame{plan};
};

TEST_CASE("the error that ended a rank tells whether it is an echo") {
  const std::string chained =
      "\nDuring handling of the above exception, another exception occurred:\n\n";
  const std::vector<std::pair<std::string, SecondaryFailure>> cases{
      {closed_by_peer(), SecondaryFailure::peer_gone},
      {"warning: gloo connection reset by peer\n" + traceback("ValueError: x"),
       SecondaryFailure::none},
      {traceback("ValueError: x") + "[W c10d] TCPStore: connection reset by peer\n",
       SecondaryFailure::none},
      {traceback("ValueError: x") + chained + closed_by_peer(), SecondaryFailure::none},
      {closed_by_peer() + chained + traceback("ValueError: x"), SecondaryFailure::peer_gone},
      {traceback("ConnectionResetError: [Errno 104] Connection reset by peer"),
       SecondaryFailure::connection},
      {traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp\nncclRemoteError: A "
                 "call failed"),
       SecondaryFailure::peer_gone},
      {"what(): Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5)\nframe #0: x\n",
       SecondaryFailure::peer_silent},
      {"Fatal error in PMPI_Allreduce: Other MPI error\nMPIDI_wait(1): Process failed\n",
       SecondaryFailure::peer_gone},
      {traceback("TimeoutError: the download timed out"), SecondaryFailure::none},
  };
  for (const auto& each : cases)
    CHECK_MESSAGE(StderrTail(each.first).secondary() == each.second, each.first);
}

TEST_CASE_FIXTURE(ThreeRanks, "a verdict fits a screen, and keeps both ends of a traceback") {
  exit(Rank{0}, 1, closed_by_peer());
  CHECK(!blame.is_certain());
  exit(Rank{1}, 5, traceback("ValueError: \x1b[2Jboom", 100));
  stopped(Rank{2});
  const Failure verdict = blame.verdict();
  CHECK(verdict.rank == 1U);
  CHECK(verdict.exit_code == 5);
  CHECK(split(verdict.reason, '\n').size() == verdict_lines_max);
  for (const char* piece :
       {"Traceback", "ValueError: boom", "left out", "rank 0 only followed; rank 2 stopped"}) {
    check_mentions(verdict.reason, piece);
  }
}

TEST_CASE_FIXTURE(ThreeRanks, "a rank that raised and then hung is the cause") {
  exit(Rank{0}, 1, closed_by_peer());
  stopped(Rank{1}, closed_by_peer());
  stopped(Rank{2}, traceback("ValueError: boom"));
  CHECK(blame.verdict().rank == 2U);
}

TEST_CASE_FIXTURE(ThreeRanks, "the one rank that did not give up waiting is the cause") {
  exit(Rank{0}, 1, closed_by_peer());
  exit(Rank{2}, 1,
       traceback(
           "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 1000ms"));
  stopped(Rank{1});
  check_mentions(blame.verdict().reason, "rank 1 on a kept the other ranks waiting");
}

TEST_CASE_FIXTURE(ThreeRanks, "the OOM killer is named only on evidence") {
  Blame with_evidence(plan);
  with_evidence.add({.rank = Rank{1}, .wait_status = SIGKILL, .out_of_memory = true}, 10, {});
  blame.add({.rank = Rank{1}, .wait_status = SIGKILL, .stderr_tail = closed_by_peer()}, 10, {});
  check_mentions(with_evidence.verdict().reason, "OOM killer");
  CHECK(blame.is_certain());
  CHECK(!contains(blame.verdict().reason, "OOM"));
}

}  // namespace

}  // namespace trun
