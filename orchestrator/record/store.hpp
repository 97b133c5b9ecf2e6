// The folder of job records: where things are in it, and reading it back.
#pragma once

#include "orchestrator/record/record.hpp"

namespace trun {

/// The paths of one job's record.
struct RecordPaths {
  explicit RecordPaths(const std::string& id);

  [[nodiscard]] std::string job_file() const { return folder + "/job.json"; }
  /// Only a submitted job has this file, and it has no lock.
  [[nodiscard]] std::string submission_file() const { return folder + "/submission.json"; }
  /// This file is locked for as long as the launcher lives.
  [[nodiscard]] std::string lock_file() const { return folder + "/lock"; }
  /// trun's own words go here once a job is detached.
  [[nodiscard]] std::string launcher_log() const { return folder + "/launcher.log"; }
  [[nodiscard]] std::string trace_file() const { return folder + "/events.log"; }
  /// An attempt's folder holds the ranks' logs too.
  [[nodiscard]] std::string attempt_folder(std::uint32_t attempt) const;
  [[nodiscard]] std::string ranks_file(std::uint32_t attempt) const;
  [[nodiscard]] std::string samples_file(std::uint32_t attempt) const {
    return attempt_folder(attempt) + "/samples.json";
  }

  std::string folder;
};

/// Returns the ids of all jobs on record, in no order.
[[nodiscard]] std::vector<std::string> list_job_ids();

struct RecordListing {
  std::vector<Record> records;  ///< The newest comes first, and none has its ranks.
  std::vector<std::string> failures;
};

/// A record that cannot be read hides no other.
[[nodiscard]] RecordListing list_records();

/// Returns the job with this id, unique prefix of an id, or name (the running one, else the
/// newest), or `last`; with its ranks. Throws Error, with the candidates.
[[nodiscard]] Record find_record(const std::string& reference);

/// Tells whether the folder was removed. That of a job whose launcher lives never is.
bool remove_record(const std::string& id);

/// Tells how an attempt of the job has ended, or is ending. Throws Error.
[[nodiscard]] AttemptEnd read_attempt_end(const Record& record, std::uint32_t attempt);

/// Returns the ranks of an earlier attempt. Throws Error.
[[nodiscard]] std::vector<RankStatus> read_attempt(const std::string& id, std::uint32_t attempt);

}  // namespace trun
