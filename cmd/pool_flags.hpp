// The options of a pool, which `trun pool` and `trun submit --pool` share.
#pragma once

#include "cmd/flags.hpp"
#include "orchestrator/launcher/launcher.hpp"
#include "worker/pool/settings.hpp"

namespace trun {

struct PoolFlags {
  explicit PoolFlags(Flags& flags);

  /// Checks the options against the job's, and gives the job the pool's variables. Throws
  /// UsageError.
  void apply(JobSpec& spec, const LaunchOptions& options);

  pool::PoolSettings settings;
  std::optional<std::string> tasks;
  std::optional<std::string> results;
};

}  // namespace trun
