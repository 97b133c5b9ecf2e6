// `trun pull`: fetches what a job wrote, from all its hosts, into one tree.
#pragma once

#include "orchestrator/client/job_finder.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

struct PullOptions {
  std::vector<std::string> paths;
  std::string destination;  ///< If this is empty, it is trun-results/ID.
  bool watch = false;
  std::vector<Host> hosts;  ///< Each of these is reached as listed, and not as the job did.
  LaunchOptions launch;
  Duration host_timeout{};
};

/// Says what it does, and returns the exit status. Throws Error.
[[nodiscard]] int pull(JobFinder& finder, const Record& record, const PullOptions& options);

}  // namespace trun
