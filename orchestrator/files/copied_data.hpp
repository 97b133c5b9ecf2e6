// Lists what `--copy` sends.
#pragma once

#include "orchestrator/files/digest_cache.hpp"
#include "orchestrator/files/offered_files.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Gives each path its place in the job's folder: the one that it has here, or for a path outside
/// the project its last name. Adds those outside to the project's places. Throws UsageError.
[[nodiscard]] Sources place_copies(const std::vector<std::string>& paths, Project& project);

/// Adds the files to `offered`. Throws Error.
[[nodiscard]] Shipment offer_copies(const Sources& copies, const Project& project,
                                    OfferedFiles& offered, const ShowProgress& show_progress);

}  // namespace trun
