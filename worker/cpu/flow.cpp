#include "worker/cpu/flow.hpp"

#include <cstring>

namespace trun::worker {
namespace {

// The inbox is small enough to be combined while it is still in the core's cache.
constexpr std::size_t inbox_bytes = std::size_t{256} << 10;
// A longer write would keep this rank from reading what its peer has sent meanwhile.
constexpr std::size_t write_bytes_max = std::size_t{512} << 10;

}  // namespace

void Flow::begin(Link* to, Link* from, const Arithmetic* arithmetic) {
  to_ = to;
  from_ = from;
  arithmetic_ = arithmetic;
  parcels_.clear();
  legs_.clear();
  parcel_ = leg_ = 0;
  if (arithmetic != nullptr) inbox_.resize(inbox_bytes);
}

void Flow::send(ConstBytes bytes) {
  if (!bytes.empty()) parcels_.push_back({bytes, always_ready});
}

void Flow::receive(const Leg& leg) {
  if (leg.target.empty()) return;
  if (leg.passed_on) parcels_.push_back({leg.target, legs_.size()});
  legs_.push_back(leg);
}

ConstBytes Flow::sendable() const {
  if (parcel_ == parcels_.size()) return {};
  const auto& [bytes, leg] = parcels_[parcel_];
  if (leg == always_ready || leg < leg_) return bytes.subspan(sent_);
  return leg == leg_ ? bytes.subspan(sent_, received_ - sent_) : ConstBytes{};
}

bool Flow::send_some() {
  const ConstBytes bytes = sendable();
  if (bytes.empty()) return false;
  const std::size_t count = to_->write(bytes.first(std::min(bytes.size(), write_bytes_max)));
  sent_ += count;
  if (sent_ == parcels_[parcel_].bytes.size()) {
    ++parcel_;
    sent_ = 0;
  }
  return count > 0;
}

bool Flow::receive_some() {
  if (leg_ == legs_.size()) return false;
  const Leg& leg = legs_[leg_];
  const Bytes rest = leg.target.subspan(received_);
  std::size_t count = 0;
  if (leg.own == nullptr) {
    received_ += count = from_->read(rest);
  } else {
    count =
        from_->read(Bytes(inbox_).first(std::min(rest.size(), inbox_bytes)).subspan(split_bytes_));
    if (count == 0) return false;
    const std::size_t held = split_bytes_ + count;
    split_bytes_ = held % arithmetic_->element_bytes();
    const std::size_t whole = held - split_bytes_;
    arithmetic_->combine(rest.data(), inbox_.data(), leg.own + received_, whole);
    std::memmove(inbox_.data(), inbox_.data() + whole, split_bytes_);
    received_ += whole;
  }
  if (received_ == leg.target.size()) {
    ++leg_;
    received_ = 0;
  }
  return count > 0;
}

bool Flow::advance() {
  const bool sent = send_some();
  return receive_some() || sent;
}

void Flow::wait_for_progress() {
  waiter_.until([this] { return advance(); },
                [this] {
                  Wakeups wakeups;
                  if (!sendable().empty()) {
                    to_->add_wakeups(POLLOUT, wakeups);
                    wakeups.peer = to_->peer();
                  }
                  if (leg_ < legs_.size()) {
                    from_->add_wakeups(POLLIN, wakeups);
                    wakeups.peer = from_->peer();
                  }
                  return wakeups;
                });
}

void Flow::finish_receiving() {
  while (leg_ < legs_.size()) wait_for_progress();
}

void Flow::finish() {
  while (leg_ < legs_.size() || parcel_ < parcels_.size()) wait_for_progress();
}

}  // namespace trun::worker
