#pragma once

#include <chrono>

#include "orchestrator/job/status.hpp"

namespace trun {

/// Of job.json and ranks.json; docs/records.md describes them.
inline constexpr int record_version = 1;

/// What is kept of a job. It never holds the job's token or environment.
struct Record {
  std::string id;
  std::string name;  ///< Empty if none was given.
  std::vector<std::string> command;
  std::string folder;
  std::string launcher_host;
  int launcher_pid = 0;
  WallTime started = 0;
  WallTime updated = 0;  ///< When `status` was true; the end, for a job that has ended.
  std::uint32_t world_size = 0;
  std::uint32_t host_count = 0;
  JobStatus status;
};

}  // namespace trun
