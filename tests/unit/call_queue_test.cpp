#include "orchestrator/agent/servers/call_queue.hpp"

#include "tests/unit/support.hpp"

namespace trun {
namespace {

/// The queue of a host that has ranks 0 and 1 of 1,024.
struct QueueOfTwo {
  [[nodiscard]] const std::vector<Arrival>& last_batch() const {
    return std::get<Arrivals>(sent.back()).arrivals;
  }

  std::vector<FromAgent> sent;
  Instant now;
  CallQueue queue{Start{.world_size = 1024, .ranks = {RankStart{}, RankStart{}}},
                  [this](FromAgent message) { sent.push_back(std::move(message)); }};
};

TEST_CASE_FIXTURE(QueueOfTwo, "the calls of a host's ranks travel in one message") {
  queue.add(1, Rank{0}, {}, now);
  CHECK(sent.empty());
  CHECK(queue.batch_due() == now + 20ms);
  queue.add(2, Rank{1}, {}, now);
  REQUIRE(sent.size() == 1);
  CHECK(last_batch().size() == 2);
}

TEST_CASE_FIXTURE(QueueOfTwo, "a late answer does not reach the rank's next caller") {
  queue.add(1, Rank{0}, {}, now);
  queue.add(2, Rank{0}, {}, now);
  queue.send_batch();
  const Ticket first = last_batch().at(0).ticket;
  queue.remove(1, Rank{0}, now);
  CHECK(std::holds_alternative<Withdrawal>(sent.back()));
  queue.send_batch();
  CHECK(queue.release({first}, now).empty());
  CHECK(queue.release({last_batch().at(0).ticket}, now) == std::vector<CallQueue::Caller>{2});
}

TEST_CASE_FIXTURE(QueueOfTwo, "a payload above the rank's share is sent only when asked for") {
  const std::string payload(payload_bytes_max / 1024 + 1, 'x');
  queue.add(1, Rank{0}, {.payload = payload}, now);
  queue.send_batch();
  const Arrival arrival = last_batch().at(0);
  CHECK(arrival.call.payload.empty());
  CHECK(arrival.withheld_bytes == payload.size());
  queue.send_payloads({arrival.ticket});
  CHECK(std::get<FetchedPayload>(sent.back()).payload == payload);
}

}  // namespace
}  // namespace trun
