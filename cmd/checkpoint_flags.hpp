// The options --checkpoints and --resume.
#pragma once

#include "cmd/flags.hpp"
#include "orchestrator/job/spec.hpp"

namespace trun {

class CheckpointFlags {
 public:
  void add_to(Flags& flags);

  /// Returns nothing if neither option was given. Throws Error.
  [[nodiscard]] std::optional<CheckpointSpec> make_spec(const std::string& project_folder) const;

 private:
  std::string folder_;
  std::string resumed_;
};

}  // namespace trun
