// Keeps bulk data from piling up in front of heartbeats on a slow link.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace trun {

/// One end's flow control on a connection whose both ends have one. It does no I/O.
///
/// Lanes reorder only trun's own queue, while ssh, TCP and routers can hold megabytes. So each end
/// sends receipts for the bytes that it reads, and keeps in flight only as much as was receipted
/// in the last `flight_time`. What is sent next then arrives after about that long, however slow
/// the link is and however many connections share it. On a fast link, the window about doubles with
/// each round trip.
class Pacer {
 public:
  /// This much may always be in flight.
  static constexpr std::uint64_t window_bytes_min = std::uint64_t{16} << 10;
  /// OpenSSH's own window is half of this, so more would gain nothing.
  static constexpr std::uint64_t window_bytes_max = std::uint64_t{4} << 20;

  /// Returns how many bytes may be sent now, not counting the control lane.
  [[nodiscard]] std::size_t room(Instant now);
  void count_sent(std::size_t bytes, Instant now);

  /// Returns a receipt to send on the control lane, once enough has been read or time has passed.
  [[nodiscard]] std::optional<std::string> count_read(std::size_t bytes, Instant now);
  [[nodiscard]] static bool is_receipt(std::string_view message);
  /// Throws ProtocolError.
  void take_receipt(std::string_view message, Instant now);

 private:
  struct Delivery {
    Instant when;
    std::uint64_t bytes;
  };

  struct TimedSend {
    Instant when;
    std::uint64_t offset;  ///< This many bytes were sent before it.
  };

  [[nodiscard]] Duration flight_time() const;
  void measure_round_trip(Instant now);

  std::deque<TimedSend> timed_;  ///< Only sends that had little data ahead of them are timed.
  std::optional<Duration> round_trip_;
  Instant round_trip_measured_{};
  std::uint64_t in_flight_ = 0;
  std::uint64_t delivered_ = 0;
  std::deque<Delivery> recent_;
  std::uint64_t recent_bytes_ = 0;

  // These are about the other direction, in which this end reads.
  std::uint64_t unreceipted_ = 0;
  Instant next_receipt_{};
};

}  // namespace trun
