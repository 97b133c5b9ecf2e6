// A job's record, as it is held in memory.
#pragma once

#include <chrono>

#include "orchestrator/job/status.hpp"
#include "orchestrator/plan/plan.hpp"

namespace trun {

/// This is the version of job.json and ranks.json, which docs/records.md describes.
inline constexpr int record_version = 1;

/// This is the version of submission.json.
inline constexpr int submission_version = 1;

/// What a submitted job's record has beyond another's.
struct Submission {
  std::string head{};
  std::uint64_t term = 0;
  std::uint64_t serial = 0;  ///< Of two copies, the one with the greater term and serial is newer.
  std::vector<Host> hosts{};
  std::vector<std::string> voters{};
  std::string own_folder{};
  bool is_final = false;  ///< No host can have anything newer.

  // These tell how the last look at the hosts went, and are not stored.
  bool is_stale = false;        ///< No voter has answered.
  bool is_head_silent = false;  ///< Only voters that still follow the head have answered.
  bool lacks_head = false;

  [[nodiscard]] bool may_be_outdated() const { return is_stale || is_head_silent; }
};

/// What is kept of a job. It never holds the job's token or environment.
struct Record {
  std::string id;
  std::string name;  ///< This is empty if none was given.
  std::vector<std::string> command;
  std::string folder;
  std::string launcher_host;
  int launcher_pid = 0;
  WallTime started = 0;
  WallTime updated = 0;  ///< `status` was true at this time, which may be the job's end.
  std::uint32_t world_size = 0;
  std::uint32_t host_count = 0;
  std::optional<std::uint64_t> log_bytes_max;
  JobStatus status;
  bool via_openssh = false;             ///< `--via ssh` was given.
  std::vector<std::string> via_exec{};  ///< These are the words of `--via-exec`.
  std::optional<Submission> submission{};
  bool has_transcripts = false;  ///< Its workers' stdout is the transcript of a file's tasks.
};

struct AttemptEnd {
  std::optional<Failure> failure;
  bool is_final = false;  ///< While ranks are being stopped, another may yet get the blame.
  WallTime started = 0;   ///< A record of trun 0.1 has 0 for both times.
  WallTime updated = 0;
};

/// Returns a text like "/home/ada/project on gpu1, gpu2", which is empty if no rank has started.
[[nodiscard]] std::string describe_folders(const std::vector<JobFolder>& folders);

/// Returns the job's folders, and then without a path the other hosts that keep its checkpoint.
[[nodiscard]] std::vector<JobFolder> places_of(const JobStatus& status);

/// Says why a submitted job runs no rank, and what the user can do.
[[nodiscard]] std::string describe_lack_of_head(const Record& record);

/// Rebuilds as much of an attempt's plan as its record tells: each rank's role and host.
[[nodiscard]] Plan recorded_plan(const JobStatus& status, const std::vector<RankStatus>& ranks);

}  // namespace trun
