// Hands values from one thread to another that waits for them.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "base/clock.hpp"

namespace trun {

/// It sets no limit, so the protocol of its users must.
template <class Value>
class Mailbox {
 public:
  void put(Value value) {
    const std::scoped_lock lock(mutex_);
    if (!is_closed_) values_.push_back(std::move(value));
    changed_.notify_all();
  }

  /// What was put before can still be taken.
  void close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

  /// Returns nothing after `patience`, or once the mailbox is closed and empty.
  [[nodiscard]] std::optional<Value> take(Duration patience = duration_max) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [this] { return is_closed_ || !values_.empty(); });
    if (values_.empty()) return std::nullopt;
    Value value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Value> values_;
  bool is_closed_ = false;
};

}  // namespace trun
