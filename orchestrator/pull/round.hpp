// One pass of `trun pull`: fetches what the hosts have listed, and puts it in place.
#pragma once

#include "orchestrator/files/content_receiver.hpp"
#include "orchestrator/pull/destination.hpp"

namespace trun {

struct HostOutputs {
  std::string host;
  Manifest files;
  ContentLink link;
  Manifest checkpoint_files{};  ///< These are of the last generation, and belong to no host.
};

struct RoundResult {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::vector<std::string> renamed{};  ///< These paths were given because the usual one is taken.
  std::vector<std::string> missed{};   ///< These files changed on the way, or their host was lost.
  bool is_hidden_from_git = true;
};

/// Hosts send at the same time, and equal content comes only once. This blocks, so it must run off
/// the event loop. Throws Error.
[[nodiscard]] RoundResult pull_round(Destination& destination,
                                     const std::vector<HostOutputs>& hosts);

}  // namespace trun
