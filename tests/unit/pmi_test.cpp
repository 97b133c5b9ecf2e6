#include "orchestrator/rendezvous/pmi.hpp"

#include "tests/unit/support.hpp"

namespace trun {

TEST_CASE("a put reaches other hosts with the next barrier, and only that one") {
  Pmi here(2, "");
  Pmi there(2, "");
  check_mentions(here.handle(Rank{0}, "cmd=put kvsname=trun key=card value=a=b").line, "rc=0");
  check_mentions(there.handle(Rank{1}, "cmd=get kvsname=trun key=card").line, "rc=-1");
  there.learn(std::vector{here.handle(Rank{0}, "cmd=barrier_in").barrier.value()});
  CHECK(there.handle(Rank{1}, "cmd=get kvsname=trun key=card").line.ends_with(" value=a=b"));
  CHECK(here.handle(Rank{0}, "cmd=barrier_in").barrier == "");
}

TEST_CASE("a rank has MPI open from its init to its finalize") {
  Pmi server(2, "");
  check_mentions(server.handle(Rank{0}, "cmd=init pmi_version=1 pmi_subversion=1").line, "rc=0");
  CHECK(server.is_open(Rank{0}));
  CHECK_FALSE(server.is_open(Rank{1}));
  CHECK(server.handle(Rank{0}, "cmd=finalize").line == "cmd=finalize_ack");
  CHECK_FALSE(server.is_open(Rank{0}));
}

TEST_CASE("PMI passes on an abort's code, and refuses what it does not know") {
  Pmi server(2, "");
  CHECK(server.handle(Rank{0}, "cmd=abort exitcode=7").abort == 7);
  CHECK(server.handle(Rank{0}, "cmd=abort").abort == 1);
  CHECK_THROWS_AS(static_cast<void>(server.handle(Rank{0}, "cmd=dance")), ProtocolError);
}

TEST_CASE("a rank's puts between two barriers are limited") {
  Pmi server(2, "");
  const std::string put = "cmd=put key=k value=" + std::string(4000, 'v');
  int accepted = 0;
  while (accepted < 5000 && contains(server.handle(Rank{0}, put).line, "rc=0")) ++accepted;
  CHECK(accepted > 4000);
  CHECK(accepted < 4200);
}

}  // namespace trun
