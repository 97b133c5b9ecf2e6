// The number of a process in a job.
#pragma once

#include <cstdint>

namespace trun {

/// A rank can be used as a number, for example as an index. But a local rank, a count or a host's
/// index cannot be passed for one: that takes an explicit `Rank(number)`.
enum Rank : std::uint32_t {};

constexpr Rank& operator++(Rank& rank) { return rank = static_cast<Rank>(rank + 1U); }
/// Lets fmt print a rank.
constexpr std::uint32_t format_as(Rank rank) { return rank; }

}  // namespace trun
