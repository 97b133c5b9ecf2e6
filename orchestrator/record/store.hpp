// The folder of job records: where things are in it, and reading it back.
#pragma once

#include "orchestrator/record/record.hpp"

namespace trun {

/// The paths of one job's record.
struct RecordPaths {
  explicit RecordPaths(const std::string& id);

  [[nodiscard]] std::string job_file() const { return folder + "/job.json"; }
  /// Locked for as long as the launcher lives.
  [[nodiscard]] std::string lock_file() const { return folder + "/lock"; }
  /// trun's own words, once a job is detached.
  [[nodiscard]] std::string launcher_log() const { return folder + "/launcher.log"; }
  /// Holds the ranks' logs too.
  [[nodiscard]] std::string attempt_folder(std::uint32_t attempt) const;
  [[nodiscard]] std::string ranks_file(std::uint32_t attempt) const;

  std::string folder;
};

struct RecordListing {
  std::vector<Record> records;  ///< Newest first, without their ranks.
  std::vector<std::string> failures;
};

/// A record that cannot be read hides no other.
[[nodiscard]] RecordListing list_records();

/// The job with this id, unique prefix of an id, or name (the running one, else the newest), or
/// `last`; with its ranks. Throws Error, with the candidates.
[[nodiscard]] Record find_record(const std::string& reference);

/// Whether the folder was removed. That of a job whose launcher lives never is.
bool remove_record(const std::string& id);

/// The ranks of an earlier attempt. Throws Error.
[[nodiscard]] std::vector<RankStatus> read_attempt(const std::string& id, std::uint32_t attempt);

}  // namespace trun
