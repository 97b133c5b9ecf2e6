#include "transport/io/admission.hpp"

#include <cerrno>

#include "tests/unit/support.hpp"

namespace trun {
namespace {

constexpr Instant first_call{100s};

TEST_CASE("a pending caller is dropped at its deadline, and an admitted one never") {
  AdmissionPolicy policy(0);
  const CallerId admitted = policy.add_pending(first_call);
  const CallerId silent = policy.add_pending(first_call + 1s);
  policy.remove_pending(admitted);
  const Instant deadline = first_call + 1s + AdmissionPolicy::pending_time_max;
  CHECK((policy.next_deadline() == deadline));
  CHECK(policy.take_dropped(deadline - 1ms).empty());
  CHECK((policy.take_dropped(deadline) == std::vector{silent}));
  CHECK(!policy.next_deadline().has_value());
}

TEST_CASE("one caller too many drops the oldest") {
  constexpr std::size_t expected = 1000;
  AdmissionPolicy policy(expected);
  std::vector<CallerId> callers;
  while (callers.size() < expected + AdmissionPolicy::unexpected_callers_max) {
    callers.push_back(policy.add_pending(first_call));
  }
  CHECK(policy.take_dropped(first_call).empty());
  callers.push_back(policy.add_pending(first_call));
  CHECK((policy.take_dropped(first_call) == std::vector{callers.front()}));
  CHECK(policy.take_dropped(first_call).empty());
}

TEST_CASE("a failed accept pauses the listener, and an empty queue does not") {
  for (const int error : {0, EAGAIN, EMFILE, ENFILE, ENOBUFS}) {
    AdmissionPolicy policy(0);
    policy.record_accept(error, first_call);
    CHECK(policy.is_paused(first_call) == (error != 0 && error != EAGAIN));
    CHECK(!policy.is_paused(first_call + AdmissionPolicy::accept_pause));
  }
}

TEST_CASE("only a lasting lack of descriptors is reported, and then at intervals") {
  AdmissionPolicy policy(0);
  const Instant due = first_call + AdmissionPolicy::shortage_report_delay;
  const Instant again = due + AdmissionPolicy::shortage_report_interval;
  CHECK(!policy.record_accept(EMFILE, first_call));
  CHECK(!policy.record_accept(EMFILE, due - 1ms));
  CHECK(policy.record_accept(EMFILE, due));
  CHECK(!policy.record_accept(EMFILE, again - 1ms));
  CHECK(policy.record_accept(ENFILE, again));
  CHECK(!policy.record_accept(0, again + 60s));
  CHECK(!policy.record_accept(EMFILE, again + 61s));
}

}  // namespace
}  // namespace trun
