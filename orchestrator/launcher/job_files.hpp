// Works out what a job sends to its hosts.
#pragma once

#include "orchestrator/job/spec.hpp"

namespace trun {

/// What the user has asked for.
struct FileOptions {
  bool sync = false;
  bool sync_python = false;
  bool offers_python = false;  ///< An active environment goes, unasked, to the hosts that lack it.
  std::vector<std::string> copies{};
  bool shows_progress = true;
};

/// Fills in the spec's project and all that follows from it. The spec must have its command and
/// hosts, and the project's folder. Throws Error.
void describe_files(JobSpec& spec, const FileOptions& options);

/// Lists what would be sent, for a dry run.
[[nodiscard]] std::string list_files(const JobSpec& spec);

}  // namespace trun
