// What `trun pool` tells its processes through their environment.
#pragma once

#include "base/process.hpp"
#include "transport/io/ip_address.hpp"
#include "worker/pool/messages.hpp"

namespace trun::pool {

/// Zero turns each limit off.
struct PoolSettings {
  std::uint64_t retries = 2;
  Duration task_timeout{};
  std::uint64_t recycle_after = 0;
  std::uint64_t rss_bytes_max = 0;
  std::uint64_t gpu_bytes_max = 0;
  bool quiet = false;

  [[nodiscard]] Environment variables() const;
  [[nodiscard]] static PoolSettings from_environment();
};

enum class Role : std::uint8_t { alone, driver, worker };
[[nodiscard]] Role own_role();

/// Where a driver listens, and what it must be told.
struct Address {
  Endpoint endpoint;
  std::string token;

  /// Throws UsageError if a variable is damaged, as the next function does.
  [[nodiscard]] static Address from_environment();
};

[[nodiscard]] std::uint64_t number_from_environment(const char* name, std::uint64_t if_unset);

/// Prints a line of trun's own on stderr.
void say(std::string_view text);

}  // namespace trun::pool
