#include "orchestrator/job/blame.hpp"

#include <csignal>
#include <utility>

#include "orchestrator/job/last_words.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/plan/plan.hpp"
#include "tests/unit/support.hpp"
#include "transport/rank_messages.hpp"

namespace trun {
namespace {

std::string traceback(const std::string& error, int frames = 1) {
  std::string text = "[rank1]: Traceback (most recent call last):\n";
  for (int frame = 0; frame < frames; ++frame) text += "[rank1]:   File \"a.py\", line 1, in f\n";
  return text + "[rank1]: " + error + "\n";
}

const std::string closed =
    traceback("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer");

struct ThreeRanks {
  void exit(Rank rank, int code, const std::string& words) {
    blame.add({rank, code << 8, 0, words}, 10, {});
  }
  void stopped(Rank rank, const std::string& words = "") {
    blame.add({rank, SIGTERM, SIGTERM, words}, 10, {});
  }

  Plan plan{.nodes = {{.name = "a", .rank_count = 3}}, .ranks = {{}, {}, {}}, .notes = {}};
  Blame blame{plan};
};

TEST_CASE("the error that ended a rank tells whether it is an echo") {
  const std::string chained =
      "\nDuring handling of the above exception, another exception occurred:\n\n";
  const std::vector<std::pair<std::string, Echo>> cases{
      {closed, Echo::peer_gone},
      {"warning: gloo connection reset by peer\n" + traceback("ValueError: x"), Echo::none},
      {traceback("ValueError: x") + "[W c10d] TCPStore: connection reset by peer\n", Echo::none},
      {traceback("ValueError: x") + chained + closed, Echo::none},
      {closed + chained + traceback("ValueError: x"), Echo::peer_gone},
      {traceback("ConnectionResetError: [Errno 104] Connection reset by peer"), Echo::connection},
      {traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp\nncclRemoteError: A "
                 "call failed"),
       Echo::peer_gone},
      {"what(): Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5)\nframe #0: x\n",
       Echo::peer_silent},
      {"Fatal error in PMPI_Allreduce: Other MPI error\nMPIDI_wait(1): process failed\n",
       Echo::peer_gone},
      {traceback("TimeoutError: the download timed out"), Echo::none},
  };
  for (const auto& each : cases)
    CHECK_MESSAGE(LastWords(each.first).echo() == each.second, each.first);
}

TEST_CASE_FIXTURE(ThreeRanks, "a verdict fits a screen, and keeps both ends of a traceback") {
  exit(0, 1, closed);
  CHECK(!blame.is_certain());
  exit(1, 5, traceback("ValueError: \x1b[2Jboom", 100));
  stopped(2);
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
  exit(0, 1, closed);
  stopped(1, closed);
  stopped(2, traceback("ValueError: boom"));
  CHECK(blame.verdict().rank == 2U);
}

TEST_CASE_FIXTURE(ThreeRanks, "the one rank that did not give up waiting is the cause") {
  exit(0, 1, closed);
  exit(2, 1, traceback("RuntimeError: [gloo] Timed out waiting 1000ms for recv operation"));
  stopped(1);
  check_mentions(blame.verdict().reason, "rank 1 on a kept the other ranks waiting");
}

TEST_CASE_FIXTURE(ThreeRanks, "the OOM killer is named only on evidence") {
  Blame with_evidence(plan);
  with_evidence.add({.rank = 1, .wait_status = SIGKILL, .out_of_memory = true}, 10, {});
  blame.add({.rank = 1, .wait_status = SIGKILL, .last_words = closed}, 10, {});
  check_mentions(with_evidence.verdict().reason, "OOM killer");
  CHECK(blame.is_certain());
  CHECK(!contains(blame.verdict().reason, "OOM"));
}

}  // namespace

}  // namespace trun
