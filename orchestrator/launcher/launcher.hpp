#pragma once

#include "orchestrator/job/spec.hpp"
#include "orchestrator/output/console.hpp"
#include "transport/dialer.hpp"

namespace trun {

struct LaunchOptions {
  DialOptions dial;
  ConsoleOptions console;
  bool quiet = false;  ///< Only errors from trun itself.
  int input_descriptor = 0;
  /// Called once, when the ranks run and the record says so, with the file for trun's further
  /// words.
  std::function<void(const std::string& log_path)> on_started;
};

struct LaunchResult {
  int exit_status = 0;
  Plan plan;
};

/// Runs a job to its end, or for a dry run up to its plan, and says all there is to say about it.
/// Throws UsageError, having started nothing, for a request that cannot be met.
[[nodiscard]] LaunchResult launch(const JobSpec& spec, const LaunchOptions& options);

/// Nothing for the launch machine itself.
[[nodiscard]] inline std::optional<SshTarget> target_of(const Host& host) {
  if (host.is_local) return std::nullopt;
  return SshTarget{host.name, host.user, host.port, host.identity};
}

}  // namespace trun
