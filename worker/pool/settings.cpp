#include "worker/pool/settings.hpp"

#include <unistd.h>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace trun::pool {
namespace {

// A program keeps the library that it was linked with, so these names and units stay.
constexpr const char* retries_name = "TRUN_POOL_RETRIES";
constexpr const char* timeout_name = "TRUN_POOL_TASK_TIMEOUT_MS";
constexpr const char* recycle_name = "TRUN_POOL_RECYCLE_AFTER";
constexpr const char* rss_name = "TRUN_POOL_MAX_RSS";
constexpr const char* gpu_name = "TRUN_POOL_MAX_GPU_MEMORY";
constexpr const char* quiet_name = "TRUN_POOL_QUIET";

[[noreturn]] void throw_damaged(const char* name) {
  throw UsageError(formatted("{} is {}, not what trun pool set; leave it as it was", name,
                             quote(environment_value(name))));
}

}  // namespace

Environment PoolSettings::variables() const {
  return {{retries_name, std::to_string(retries)},
          {timeout_name, std::to_string(task_timeout.count())},
          {recycle_name, std::to_string(recycle_after)},
          {rss_name, std::to_string(rss_bytes_max)},
          {gpu_name, std::to_string(gpu_bytes_max)},
          {quiet_name, quiet ? "1" : "0"}};
}

PoolSettings PoolSettings::from_environment() {
  const std::uint64_t timeout = number_from_environment(timeout_name, 0);
  if (timeout > static_cast<std::uint64_t>(duration_max.count())) throw_damaged(timeout_name);
  return {.retries = number_from_environment(retries_name, PoolSettings().retries),
          .task_timeout = Duration(timeout),
          .recycle_after = number_from_environment(recycle_name, 0),
          .rss_bytes_max = number_from_environment(rss_name, 0),
          .gpu_bytes_max = number_from_environment(gpu_name, 0),
          .quiet = number_from_environment(quiet_name, 0) != 0};
}

Role own_role() {
  const std::string role = environment_value("TRUN_POOL");
  if (role == "driver") return Role::driver;
  return role == "worker" ? Role::worker : Role::alone;
}

Address Address::from_environment() {
  const auto endpoint = Endpoint::parse(environment_value("TRUN_DRIVER"));
  if (!endpoint) throw_damaged("TRUN_DRIVER");
  std::string token = environment_value("TRUN_TOKEN");
  if (token.empty()) throw_damaged("TRUN_TOKEN");
  return {.endpoint = *endpoint, .token = std::move(token)};
}

std::uint64_t number_from_environment(const char* name, std::uint64_t if_unset) {
  const std::string text = environment_value(name);
  if (text.empty()) return if_unset;
  const auto number = parse_unsigned(text);
  if (!number) throw_damaged(name);
  return *number;
}

void say(std::string_view text) { write_all(STDERR_FILENO, formatted("trun: {}\n", text)); }

}  // namespace trun::pool
