#pragma once

#include <map>

#include "transport/agent_messages.hpp"
#include "transport/descriptor.hpp"

namespace trun {

[[nodiscard]] std::string log_name(Rank rank, Stream stream);

/// Saves each stream of each rank, byte for byte, in a file that is made at its first output.
class LogFiles {
 public:
  /// With an empty `folder`, nothing is saved.
  explicit LogFiles(std::string folder = {}, bool folder_per_rank = false)
      : folder_(std::move(folder)), folder_per_rank_(folder_per_rank) {}

  /// Returns the reason if saving fails, and saves nothing from then on.
  [[nodiscard]] std::optional<std::string> append(const Output& output);

 private:
  std::string folder_;
  bool folder_per_rank_;
  std::map<std::pair<Rank, Stream>, Descriptor> open_;
};

}  // namespace trun
