// The rules by which every listening socket of trun takes callers. They do no I/O: LoopListener
// applies them on the event loop, and PollListener in a rank's blocking loops.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/clock.hpp"

namespace trun {

enum class CallerId : std::uint64_t {};

/// Anyone can connect to a port, so a caller is "pending" until it has shown that it belongs to the
/// job. This class limits how long and how many callers stay pending, and says when to accept.
class AdmissionPolicy {
 public:
  /// A rightful caller identifies itself at once, but its host may be badly overloaded.
  static constexpr Duration pending_time_max = 60s;
  /// This many callers may be pending beyond the expected ones. Then the oldest is dropped.
  static constexpr std::size_t unexpected_callers_max = 256;
  /// A flood of callers must not keep the process from its other work.
  static constexpr int accepts_per_turn = 64;
  /// A listener stays readable after a failed accept, so trying again at once would spin.
  static constexpr Duration accept_pause = 50ms;
  /// A lack of descriptors is reported once it has lasted this long, and then at each interval.
  static constexpr Duration shortage_report_delay = 1s;
  static constexpr Duration shortage_report_interval = 5s;

  /// `callers_expected` is how many rightful callers may be pending at once.
  explicit AdmissionPolicy(std::size_t callers_expected)
      : pending_max_(callers_expected + unexpected_callers_max) {}

  [[nodiscard]] CallerId add_pending(Instant now);
  /// Forgets a caller that has been admitted or has gone. An unknown id is ignored.
  void remove_pending(CallerId caller) { deadlines_.erase(caller); }
  /// Returns and forgets the callers that must be dropped now, oldest first.
  [[nodiscard]] std::vector<CallerId> take_dropped(Instant now);
  /// Returns the time at which the oldest pending caller must be dropped, if there is one.
  [[nodiscard]] std::optional<Instant> next_deadline() const;

  /// Takes the errno of an accept, or 0 if it succeeded. Returns true if the user should now be
  /// told that the process has too many open files.
  bool record_accept(int error, Instant now);
  [[nodiscard]] bool is_paused(Instant now) const { return now < paused_until_; }

 private:
  std::size_t pending_max_;
  std::uint64_t callers_seen_ = 0;
  std::map<CallerId, Instant> deadlines_;  ///< Ids ascend, so the first caller is the oldest.
  Instant paused_until_ = Instant::min();
  std::optional<Instant> shortage_report_due_;
};

}  // namespace trun
