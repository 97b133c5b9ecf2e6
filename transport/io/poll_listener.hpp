// Accepts connections in a loop that calls `poll`, under the admission policy. libtrun uses this,
// because it must not bring an event loop into the user's process.
#pragma once

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "base/descriptor.hpp"
#include "transport/io/admission.hpp"
#include "transport/io/tcp.hpp"

namespace trun {

/// `Caller` holds a pending caller's socket and what has been read from it. It is constructed from
/// a Descriptor, and has a `descriptor()`.
template <class Caller>
class PollListener {
 public:
  /// `socket` must be listening.
  PollListener(Descriptor socket, std::size_t callers_expected)
      : socket_(std::move(socket)), policy_(callers_expected) {}

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  /// Appends at least one entry. The sleep on them must be short, because neither a deadline nor
  /// the end of a pause wakes it.
  void add_poll_entries(std::vector<pollfd>& entries) const {
    entries.push_back({policy_.is_paused(Clock::now()) ? -1 : socket_.get(), POLLIN, 0});
    for (const auto& [id, caller] : pending_) entries.push_back({caller.descriptor(), POLLIN, 0});
  }

  /// Tells whether `serve` has anything to do, from this listener's entries after a `poll`.
  [[nodiscard]] bool has_work(std::span<const pollfd> entries) const {
    return std::ranges::any_of(entries, [](const pollfd& entry) { return entry.revents != 0; }) ||
           Clock::now() >= policy_.next_deadline().value_or(Instant::max());
  }

  /// Accepts new callers without waiting, and passes each pending one to `read_caller`. That
  /// returns true once it has taken the caller's socket or refused the caller.
  /// `on_shortage` gets the errno when the process keeps lacking descriptors. It may throw.
  void serve(const auto& read_caller, const auto& on_shortage) {
    for (auto entry = pending_.begin(); entry != pending_.end();) {
      const bool is_settled = read_caller(entry->second);
      if (is_settled) policy_.remove_pending(entry->first);
      entry = is_settled ? pending_.erase(entry) : std::next(entry);
    }
    const Instant now = Clock::now();
    drop_overdue(now);
    if (policy_.is_paused(now)) return;
    for (int count = 0; count < AdmissionPolicy::accepts_per_turn; ++count) {
      Descriptor socket = accept_from(socket_.get());
      const int error = socket ? 0 : reason_for_no_caller();
      const bool reports_shortage = policy_.record_accept(error, now);
      if (reports_shortage) on_shortage(error);
      if (!socket) return;
      Caller caller(std::move(socket));
      const bool is_settled = read_caller(caller);
      if (is_settled) continue;
      pending_.emplace(policy_.add_pending(now), std::move(caller));
      drop_overdue(now);
    }
  }

  void close() {
    for (const auto& [id, caller] : pending_) policy_.remove_pending(id);
    pending_.clear();
    socket_.reset();
  }

 private:
  /// Linux reports a lack of descriptors even when nobody is calling, which harms nobody.
  [[nodiscard]] int reason_for_no_caller() const {
    const int error = errno;
    return error != EAGAIN && wait_for(socket_.get(), POLLIN, 0ms) ? error : EAGAIN;
  }

  void drop_overdue(Instant now) {
    for (const CallerId id : policy_.take_dropped(now)) pending_.erase(id);
  }

  Descriptor socket_;
  AdmissionPolicy policy_;
  std::map<CallerId, Caller> pending_;
};

}  // namespace trun
