// Instants and durations, and how durations are read and written.
#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>

namespace trun {

/// The steady clock, less the time that this process has spent suspended by Ctrl-Z.
class Clock {
 public:
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::time_point<Clock>;
  static constexpr bool is_steady = true;

  [[nodiscard]] static time_point now() {
    return time_point(std::chrono::steady_clock::now().time_since_epoch() - left_out.load());
  }
  static void turn_back_to(time_point then) { left_out = left_out.load() + (now() - then); }

 private:
  static inline std::atomic<duration> left_out{};
};

using Instant = Clock::time_point;
using Duration = std::chrono::milliseconds;
using std::chrono_literals::operator""ms;  // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""s;   // NOLINT(misc-unused-using-decls)

/// This limit keeps sums of instants and durations far from overflow.
inline constexpr Duration duration_max = std::chrono::days(3650);

[[nodiscard]] inline Duration elapsed(Instant from, Instant to) {
  return std::chrono::duration_cast<Duration>(to - from);
}

/// Returns how long this machine has slept since it was booted. Clock does not count that time.
[[nodiscard]] Duration time_asleep();

/// The result is clamped between zero and duration_max.
[[nodiscard]] Duration duration_of_seconds(double seconds);

/// Reads `30`, `1.5s`, `500ms`, `10m`, `2h` or `7d`. Throws UsageError.
[[nodiscard]] Duration parse_duration(std::string_view text);

/// Returns a text like "500ms", "1.5s", "2m5s" or "3h20m".
[[nodiscard]] std::string format_duration(Duration duration);

/// A WallTime counts seconds since the Unix epoch.
using WallTime = double;
[[nodiscard]] inline WallTime wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace trun
