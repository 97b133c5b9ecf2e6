#include "base/clock.hpp"

#include <array>
#include <cmath>
#include <ctime>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {

Duration time_asleep() {
  const auto read = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  const auto with_sleep = read(CLOCK_BOOTTIME);
  return std::chrono::duration_cast<Duration>(with_sleep - read(CLOCK_MONOTONIC));
}

Duration duration_of_seconds(double seconds) {
  const double milliseconds = std::min(seconds * 1000, static_cast<double>(duration_max.count()));
  return Duration(milliseconds > 0 ? std::llround(milliseconds) : 0);
}

Duration parse_duration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 6> units{
      {{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}}};
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_decimal(text.substr(0, digits));
  for (const auto& [unit, milliseconds] : units) {
    if (!number || text.substr(digits) != unit) continue;
    const double total = std::ceil(*number * milliseconds);
    if (total > static_cast<double>(duration_max.count())) {
      throw UsageError(formatted("{} is over the limit of 3650d", quote(text)));
    }
    return Duration(static_cast<Duration::rep>(total));
  }
  throw UsageError(
      formatted("{} is not a time; write it as 30, 500ms, 10m, 2h or 7d", quote(text)));
}

std::string format_duration(Duration duration) {
  const auto milliseconds = duration.count();
  if (milliseconds < 1000) return formatted("{}ms", milliseconds);
  const auto seconds = milliseconds / 1000;
  const auto tenths = milliseconds % 1000 / 100;
  if (seconds < 10 && tenths != 0) return formatted("{}.{}s", seconds, tenths);
  if (seconds < 60) return formatted("{}s", seconds);
  const auto two_units = [](auto large, char large_unit, auto small, char small_unit) {
    return small == 0 ? formatted("{}{}", large, large_unit)
                      : formatted("{}{}{}{}", large, large_unit, small, small_unit);
  };
  if (seconds < 3600) return two_units(seconds / 60, 'm', seconds % 60, 's');
  if (seconds < 86400) return two_units(seconds / 3600, 'h', seconds % 3600 / 60, 'm');
  return two_units(seconds / 86400, 'd', seconds % 86400 / 3600, 'h');
}

}  // namespace trun
