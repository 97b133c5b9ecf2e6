// Checks of what callers pass through the C ABI. Each throws UsageError before anything has moved.
#pragma once

#include <algorithm>
#include <cstring>

#include "worker/core/operation.hpp"
#include "worker/core/rendezvous_client.hpp"

namespace trun::worker {

[[noreturn]] void refuse(const std::string& message);

/// Returns a copy of a caller's options, which may be from an older or a newer header.
template <class Options>
[[nodiscard]] Options options_or_default(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  if (given->size < sizeof given->size) refuse("set the `size` of the options to their sizeof");
  std::memcpy(&options, given, std::min(given->size, sizeof options));
  return options;
}

/// C lets an enum hold any number, which C++ may not even read.
[[nodiscard]] inline int number_in(const auto& value) {
  static_assert(sizeof value == sizeof(int));
  int number = 0;
  std::memcpy(&number, &value, sizeof number);
  return number;
}

[[nodiscard]] std::uint8_t checked_choice(int number, std::size_t choices, const char* name);
[[nodiscard]] std::optional<Duration> checked_timeout(double seconds);
[[nodiscard]] Rank checked_rank(int rank, const RankIdentity& identity, const char* role);
[[nodiscard]] std::string checked_payload(const void* data, std::size_t size);

/// Checks sizes and overlap, and sets the pointers that this rank does not use to null.
void check_buffers(BufferCall& request, const RankIdentity& identity);

}  // namespace trun::worker
