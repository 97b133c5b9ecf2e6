#include "transport/io/admission.hpp"

#include <cerrno>

namespace trun {

CallerId AdmissionPolicy::add_pending(Instant now) {
  ++callers_seen_;
  const CallerId caller{callers_seen_};
  deadlines_.emplace(caller, now + pending_time_max);
  return caller;
}

std::vector<CallerId> AdmissionPolicy::take_dropped(Instant now) {
  std::vector<CallerId> dropped;
  while (!deadlines_.empty()) {
    const auto [oldest, deadline] = *deadlines_.begin();
    if (now < deadline && deadlines_.size() <= pending_max_) break;
    dropped.push_back(oldest);
    deadlines_.erase(oldest);
  }
  return dropped;
}

std::optional<Instant> AdmissionPolicy::next_deadline() const {
  if (deadlines_.empty()) return std::nullopt;
  return deadlines_.begin()->second;
}

bool AdmissionPolicy::record_accept(int error, Instant now) {
  if (error != 0 && error != EAGAIN) paused_until_ = now + accept_pause;
  if (error != EMFILE && error != ENFILE) {
    shortage_report_due_.reset();
    return false;
  }
  if (!shortage_report_due_) shortage_report_due_ = now + shortage_report_delay;
  if (now < *shortage_report_due_) return false;
  shortage_report_due_ = now + shortage_report_interval;
  return true;
}

}  // namespace trun
