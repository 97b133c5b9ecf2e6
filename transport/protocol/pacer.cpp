#include "transport/protocol/pacer.hpp"

#include <algorithm>

#include "transport/protocol/wire.hpp"

namespace trun {
namespace {

// A receipt begins with this byte, which is the type of no message.
constexpr char receipt_type = '\xff';
// This is well below the smallest window, so a sender never waits for a receipt that is not due.
constexpr std::uint64_t receipt_bytes_min = Pacer::window_bytes_min / 4;
// Receipts that come closer together than this are kept as one.
constexpr Duration time_grain = 10ms;
// Routers often queue only 200 ms. Connections that keep such a queue overflowing can make another
// lose one retransmission after the other, and so fall silent for seconds.
constexpr Duration queue_time = 100ms;
constexpr Duration flight_time_max = 750ms;
// After this long, a longer round trip is believed, because the route may have changed.
constexpr Duration round_trip_lifetime = 30s;
// Bulk data makes a round trip look long, so the few bytes of a quiet link are receipted too.
constexpr Duration receipt_interval_max = 10s;

}  // namespace

Duration Pacer::flight_time() const {
  return round_trip_ ? std::min(2 * *round_trip_ + queue_time, flight_time_max) : flight_time_max;
}

void Pacer::count_sent(std::size_t bytes, Instant now) {
  if (bytes > 0 && in_flight_ < receipt_bytes_min) timed_.push_back({now, delivered_ + in_flight_});
  in_flight_ += bytes;
}

std::size_t Pacer::room(Instant now) {
  while (!recent_.empty() && now - recent_.front().when > flight_time()) {
    recent_bytes_ -= recent_.front().bytes;
    recent_.pop_front();
  }
  // A round trip may be longer than the longest flight time, and then only this lets a window grow.
  const std::uint64_t extra = flight_time() == flight_time_max ? window_bytes_min : 0;
  const std::uint64_t window =
      std::clamp(recent_bytes_ + extra, window_bytes_min, window_bytes_max);
  return window - std::min(window, in_flight_);
}

std::optional<std::string> Pacer::count_read(std::size_t bytes, Instant now) {
  unreceipted_ += bytes;
  if (unreceipted_ < receipt_bytes_min && now < next_receipt_) return std::nullopt;
  next_receipt_ = now + receipt_interval_max;
  WireWriter receipt;
  receipt.put(receipt_type);
  receipt.put(unreceipted_);
  unreceipted_ = 0;
  return receipt.take();
}

bool Pacer::is_receipt(std::string_view message) { return message.starts_with(receipt_type); }

void Pacer::take_receipt(std::string_view message, Instant now) {
  const auto bytes = WireReader(message.substr(1)).read<std::uint64_t>();
  if (bytes > in_flight_) throw ProtocolError("a receipt for bytes that were not sent");
  in_flight_ -= bytes;
  delivered_ += bytes;
  measure_round_trip(now);
  if (recent_.empty() || now - recent_.back().when >= time_grain) recent_.push_back({now, 0});
  recent_.back().bytes += bytes;
  recent_bytes_ += bytes;
}

void Pacer::measure_round_trip(Instant now) {
  std::optional<Instant> last_sent;
  while (!timed_.empty() && timed_.front().offset < delivered_) {
    last_sent = timed_.front().when;
    timed_.pop_front();
  }
  if (!last_sent) return;
  const Duration sample = elapsed(*last_sent, now);
  if (!round_trip_ || sample <= *round_trip_ || now > round_trip_measured_ + round_trip_lifetime) {
    round_trip_ = sample;
    round_trip_measured_ = now;
  }
}

}  // namespace trun
