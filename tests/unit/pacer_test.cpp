#include "transport/protocol/pacer.hpp"

#include <array>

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
    if (const auto receipt = receiver.count_read(arrived, now)) sender.take_receipt(*receipt, now);
    const std::size_t room = sender.room(now);
    sender.count_sent(room, now);
    backlog += room;
  }
  return backlog;
}

/// Returns the window after some round trips on a link that has no limit but its latency.
std::size_t window_after(int round_trips, Duration round_trip) {
  Pacer sender;
  Pacer receiver;
  std::size_t window = 0;
  for (Instant now; now < Instant() + round_trips * round_trip; now += round_trip) {
    if (const auto receipt = receiver.count_read(window, now)) sender.take_receipt(*receipt, now);
    window = sender.room(now);
    sender.count_sent(window, now);
  }
  return window;
}

/// Two hosts send only heartbeats for a while, and then all they may for 8 s. The link carries
/// 2 Mbit/s, and as in SSH, a packet of up to 16 KiB can be read only when all of it has come.
Duration longest_queue_of_two_floods(Duration quiet_time) {
  constexpr std::size_t bytes_per_millisecond = 250;
  constexpr std::size_t packet_bytes_max = 16 << 10;
  constexpr std::size_t heartbeat_bytes = 20;
  struct Ends {
    Pacer sender;
    Pacer receiver;
  };
  struct Packet {
    Ends* ends;
    std::size_t bytes;
    Instant arrival;
  };
  std::array<Ends, 2> connections;
  std::deque<Packet> link;
  Duration longest{};
  const Instant flood = Instant() + quiet_time;
  for (Instant now; now < flood + 8s; now += 1ms) {
    for (; !link.empty() && link.front().arrival <= now; link.pop_front()) {
      Ends& ends = *link.front().ends;
      const auto receipt = ends.receiver.count_read(link.front().bytes, now);
      if (receipt) ends.sender.take_receipt(*receipt, now);
    }
    for (Ends& ends : connections) {
      std::size_t bytes = now.time_since_epoch() % 3s == 0s ? heartbeat_bytes : 0;
      if (now >= flood) bytes = std::min(ends.sender.room(now), packet_bytes_max);
      if (bytes == 0) continue;
      ends.sender.count_sent(bytes, now);
      const Instant start = link.empty() ? now : link.back().arrival;
      link.push_back({&ends, bytes, start + Duration(1 + bytes / bytes_per_millisecond)});
      longest = std::max(longest, elapsed(now, link.back().arrival));
    }
  }
  return longest;
}

TEST_CASE("a slow link holds less than a second of data") {
  CHECK(backlog_on_a_link(125'000) < 125'000);
  CHECK(backlog_on_a_link(1'000'000) < 1'000'000);
}

TEST_CASE("a near link does not overflow a router's queue of 200 ms") {
  CHECK(backlog_on_a_link(1'000'000) < 200'000);
}

TEST_CASE("two hosts that flood a slow link leave room in its queue of 200 ms") {
  for (const Duration quiet_time : {1s, 15s, 100s, 1000s}) {
    CHECK(longest_queue_of_two_floods(quiet_time) < 200ms);
  }
}

TEST_CASE("a far link gets the whole window too") {
  CHECK(window_after(20, 300ms) == Pacer::window_bytes_max);
}

TEST_CASE("the window grows even if a round trip takes a second") {
  CHECK(window_after(20, 1s) > 10 * Pacer::window_bytes_min);
}

TEST_CASE("a fast link gets the whole window") {
  CHECK(backlog_on_a_link(1'000'000'000) == Pacer::window_bytes_max);
}

TEST_CASE("a receipt for more than was sent is refused") {
  const std::string receipt = Pacer().count_read(100'000, Instant()).value();
  CHECK(Pacer::is_receipt(receipt));
  CHECK_THROWS_AS(Pacer().take_receipt(receipt, Instant()), ProtocolError);
}

}  // namespace
}  // namespace trun
