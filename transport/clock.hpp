#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace trun {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::milliseconds;
using std::chrono_literals::operator""ms;  // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""s;   // NOLINT(misc-unused-using-decls)

/// Keeps sums of instants and durations far from overflow.
inline constexpr Duration duration_max = std::chrono::days(3650);

[[nodiscard]] inline Duration elapsed(Instant from, Instant to) {
  return std::chrono::duration_cast<Duration>(to - from);
}

/// Held between zero and the limit.
[[nodiscard]] Duration duration_of_seconds(double seconds);

/// Reads `30`, `1.5s`, `500ms`, `10m`, `2h` or `7d`. Throws UsageError.
[[nodiscard]] Duration parse_duration(std::string_view text);

/// "500ms", "1.5s", "2m5s", "3h20m".
[[nodiscard]] std::string format_duration(Duration duration);

}  // namespace trun
