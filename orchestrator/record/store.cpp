#include "orchestrator/record/store.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

constexpr std::size_t record_file_bytes_max = std::size_t{512} << 20;

std::string jobs_folder() {
  const std::string state = environment_value("XDG_STATE_HOME");
  return (state.starts_with('/') ? state : home_folder() + "/.local/state") + "/trun/jobs";
}

bool launcher_lives(const RecordPaths& paths) {
  const Descriptor file = open_file(paths.lock_file(), O_RDONLY);
  flock whole{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 0, .l_pid = 0};
  // Where the file system has no locks, the record is taken at its word.
  return file && (::fcntl(file.get(), F_OFD_GETLK, &whole) != 0 || whole.l_type != F_UNLCK);
}

template <class Result>
Result read_part(const std::string& path, Result (*parse)(std::string_view)) {
  try {
    const auto text = read_file(path, record_file_bytes_max);
    if (!text) throw Error(ErrorCode::system, errno_text(errno));
    return parse(*text);
  } catch (const Error& error) {
    throw Error(error.code(),
                formatted("cannot read {}: {}", path, std::string_view(error.what())));
  }
}

Record read_record(const std::string& id, bool with_ranks) {
  const RecordPaths paths(id);
  Record record = read_part(paths.job_file(), parse_job_file);
  const bool alive = !has_ended(record.status.state) && launcher_lives(paths);
  // A launcher writes before it lets go of the lock, which it may have done just now.
  if (!alive && !has_ended(record.status.state))
    record = read_part(paths.job_file(), parse_job_file);
  record.id = id;
  JobStatus& status = record.status;
  if (with_ranks && record.world_size > 0) {
    status.ranks = read_part(paths.ranks_file(status.attempt), parse_ranks_file);
  }
  if (is_regular_file(paths.submission_file())) {
    record.submission = read_part(paths.submission_file(), parse_submission_file);
  }
  if (has_ended(status.state)) return record;
  if (alive || record.submission) {
    const WallTime now = wall_time();
    if (status.waiting) status.waiting->waited += duration_of_seconds(now - record.updated);
    record.updated = now;
    return record;
  }
  status.state = State::lost;
  status.waiting.reset();
  status.suspended = false;
  for (RankStatus& rank : status.ranks) {
    if (!has_ended(rank.state)) rank.state = State::lost;
  }
  return record;
}

std::string list_candidates(const std::vector<Record>& records) {
  std::vector<std::string> names;
  names.reserve(records.size());
  for (const Record& record : records) {
    names.push_back(record.name.empty() ? record.id
                                        : formatted("{} ({})", record.id, printable(record.name)));
  }
  return list_some(names);
}

}  // namespace

RecordPaths::RecordPaths(const std::string& id) : folder(jobs_folder() + "/" + id) {}

std::string RecordPaths::attempt_folder(std::uint32_t attempt) const {
  return formatted("{}/attempt-{}", folder, attempt);
}

std::string RecordPaths::ranks_file(std::uint32_t attempt) const {
  return attempt_folder(attempt) + "/ranks.json";
}

std::vector<std::string> list_job_ids() { return list_folder(jobs_folder()); }

RecordListing list_records() {
  RecordListing listing;
  for (const std::string& id : list_folder(jobs_folder())) {
    if (!is_regular_file(RecordPaths(id).job_file())) continue;  // Just being made.
    try {
      listing.records.push_back(read_record(id, false));
    } catch (const Error& error) {
      listing.failures.emplace_back(error.what());
    }
  }
  std::ranges::sort(listing.records, std::greater(), &Record::started);
  return listing;
}

Record find_record(const std::string& reference) {
  if (reference.find_first_of("/.") == std::string::npos &&
      is_regular_file(RecordPaths(reference).job_file())) {
    return read_record(reference, true);
  }
  RecordListing listing = list_records();
  std::vector<Record>& records = listing.records;
  std::vector<Record> running;
  std::ranges::copy_if(records, std::back_inserter(running), [&](const Record& record) {
    return !record.name.empty() && record.name == reference && !has_ended(record.status.state);
  });
  if (running.size() > 1)
    throw UsageError(formatted("{} matches several running jobs: {}", quote(reference),
                               list_candidates(running)));
  if (running.size() == 1) return read_record(running.front().id, true);
  const auto named = std::ranges::find_if(records, [&](const Record& record) {
    return reference == "last" || record.name == reference;
  });
  if (named != records.end() && !reference.empty()) return read_record(named->id, true);

  std::string known = records.empty() ? "there are no jobs on record in " + jobs_folder()
                                      : "the newest are " + list_candidates(records);
  for (const std::string& failure : listing.failures) known += "\n" + failure;
  std::erase_if(records, [&](const Record& record) { return !record.id.starts_with(reference); });
  if (records.empty())
    throw UsageError(formatted("no job matches {}; {}", quote(reference), known));
  if (records.size() > 1) {
    throw UsageError(
        formatted("{} matches several jobs: {}", quote(reference), list_candidates(records)));
  }
  return read_record(records.front().id, true);
}

bool remove_record(const std::string& id) {
  const RecordPaths paths(id);
  if (launcher_lives(paths)) return false;
  remove_tree(paths.folder);
  return !is_folder(paths.folder);
}

AttemptEnd read_attempt_end(const Record& record, std::uint32_t attempt) {
  const JobStatus& status = record.status;
  AttemptEnd end{status.failure};
  // A host that was cut off for a while may never have heard of an attempt.
  if (record.submission && !is_regular_file(RecordPaths(record.id).ranks_file(attempt)) &&
      record.world_size > 0) {
    return {std::nullopt, true};
  }
  if (record.world_size > 0)
    end = read_part(RecordPaths(record.id).ranks_file(attempt), parse_attempt_end);
  end.is_final = end.is_final || attempt < status.attempt || has_ended(status.state);
  return end;
}

std::vector<RankStatus> read_attempt(const std::string& id, std::uint32_t attempt) {
  return read_part(RecordPaths(id).ranks_file(attempt), parse_ranks_file);
}

}  // namespace trun
