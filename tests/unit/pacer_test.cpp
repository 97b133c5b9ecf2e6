#include "transport/protocol/pacer.hpp"

#include "tests/unit/support.hpp"

namespace trun {
namespace {

/// Sends all that the pacer allows for 20 s, and returns how many bytes are then on their way.
std::size_t backlog_on_a_link(std::size_t bytes_per_second) {
  Pacer sender;
  Pacer receiver;
  std::size_t backlog = 0;
  for (Instant now; now < Instant() + 20s; now += 10ms) {
    const std::size_t arrived = std::min(backlog, bytes_per_second / 100);
    backlog -= arrived;
    if (const auto receipt = receiver.count_read(arrived)) sender.take_receipt(*receipt, now);
    const std::size_t room = sender.room(now);
    sender.count_sent(room, now);
    backlog += room;
  }
  return backlog;
}

TEST_CASE("a slow link holds less than a second of data") {
  CHECK(backlog_on_a_link(125'000) < 125'000);
  CHECK(backlog_on_a_link(1'000'000) < 1'000'000);
}

TEST_CASE("a near link does not overflow a router's queue of 200 ms") {
  CHECK(backlog_on_a_link(1'000'000) < 200'000);
}

TEST_CASE("a far link gets the whole window too") {
  Pacer sender;
  Pacer receiver;
  std::size_t window = 0;
  for (Instant now; now < Instant() + 6s; now += 300ms) {
    if (const auto receipt = receiver.count_read(window)) sender.take_receipt(*receipt, now);
    window = sender.room(now);
    sender.count_sent(window, now);
  }
  CHECK(window == Pacer::window_bytes_max);
}

TEST_CASE("a fast link gets the whole window") {
  CHECK(backlog_on_a_link(1'000'000'000) == Pacer::window_bytes_max);
}

TEST_CASE("a receipt for more than was sent is refused") {
  const std::string receipt = Pacer().count_read(100'000).value();
  CHECK(Pacer::is_receipt(receipt));
  CHECK_THROWS_AS(Pacer().take_receipt(receipt, Instant()), ProtocolError);
}

}  // namespace
}  // namespace trun
