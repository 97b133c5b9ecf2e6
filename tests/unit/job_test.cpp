#include "orchestrator/job/job.hpp"

#include <algorithm>
#include <csignal>

#include "orchestrator/hosts/load.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

JobSpec two_hosts() {
  JobSpec spec;
  spec.command = {"true"};
  spec.host_list = load_hosts("a:1,b:1", "/");
  return spec;
}

/// A job whose two ranks are running.
struct RunningJob {
  RunningJob() {
    step(event::Begin{});
    for (const HostIndex host : {HostIndex{0}, HostIndex{1}}) step(event::Connected{host});
    for (const HostIndex host : {HostIndex{0}, HostIndex{1}}) step(event::Received{host, Facts{}});
    for (const HostIndex host : {HostIndex{0}, HostIndex{1}})
      step(event::Received{host, Started{.pids = {100}}});
  }

  Actions step(Event event) {
    Actions actions = job.step(std::move(event), now);
    job.check_invariants();
    return actions;
  }

  /// Lets time pass while host 0 keeps up its heartbeats.
  void pass(Duration time) {
    for (const Instant end = now + time; now < end;) {
      now += 100ms;
      step(event::Received{HostIndex{0}, Heartbeat{}});
      step(event::Tick{});
    }
  }

  void end_host(HostIndex host) {
    step(event::Received{host, Finished{}});
    step(event::Disconnected{host, "exited"});
  }

  static std::optional<Duration> grace_in(const Actions& actions) {
    for (const Action& each : actions) {
      const auto* send = std::get_if<action::Send>(&each);
      if (const auto* stop = send != nullptr ? std::get_if<Stop>(&send->message) : nullptr)
        return stop->grace;
    }
    return std::nullopt;
  }

  JobSpec spec = two_hosts();
  Job job{spec};
  Instant now;
};

TEST_CASE_FIXTURE(RunningJob,
                  "the first failure decides, and the job ends only when hosts are clean") {
  CHECK(job.status().state == State::running);
  CHECK(grace_in(step(event::Received{HostIndex{1}, RankExited{Rank{1}, 3 << 8}})) == 5s);
  step(event::Received{HostIndex{0}, RankExited{Rank{0}, SIGTERM, SIGTERM}});
  end_host(HostIndex{1});
  CHECK(!job.finished());
  end_host(HostIndex{0});
  CHECK(job.status().exit_code == 3);
}

TEST_CASE_FIXTURE(RunningJob, "a silent host is lost at the timeout, not before") {
  pass(29s);
  CHECK(job.status().state == State::running);
  pass(1s);
  end_host(HostIndex{0});
  CHECK(job.status().exit_code == exit_status::host);
  CHECK(job.status().ranks[1].state == State::lost);
}

TEST_CASE_FIXTURE(RunningJob, "the launcher's own pause is not held against hosts") {
  now += 3600s;
  step(event::Tick{});
  CHECK(job.status().state == State::running);
}

TEST_CASE_FIXTURE(RunningJob, "a second interrupt does not wait long for a dead host") {
  CHECK(grace_in(step(event::Signalled{SIGINT})) == 30s);
  CHECK(grace_in(step(event::Signalled{SIGINT})) == 0s);
  end_host(HostIndex{0});
  pass(2s);
  CHECK(job.status().exit_code == 130);
}

TEST_CASE_FIXTURE(RunningJob, "a host cannot speak for another's ranks, or out of turn") {
  for (const FromAgent& message :
       std::initializer_list<FromAgent>{RankExited{Rank{1}, 0}, Output{Rank{99}, Stream::out, "x"},
                                        Started{.pids = {1}}, Facts{}, Withdrawal{{Rank{1}, 1}}}) {
    CHECK_THROWS_AS(step(event::Received{HostIndex{0}, message}), ProtocolError);
  }
}

}  // namespace
}  // namespace trun
