// Reads a Python environment for what must change on a host, and for what a host must have.
#pragma once

#include "orchestrator/files/digest_cache.hpp"
#include "orchestrator/files/offered_files.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

struct PythonOffer {
  PythonShipment shipment;
  PythonNeeds needs;
  bool has_cpu_only_torch = false;
  std::vector<std::string> editables_left_behind;  ///< These folders are outside the project's.
};

/// Adds the environment in `folder` to `offered`. Throws Error.
[[nodiscard]] PythonOffer offer_python(const std::string& folder, const Project& project,
                                       OfferedFiles& offered, const ShowProgress& show_progress);

}  // namespace trun
