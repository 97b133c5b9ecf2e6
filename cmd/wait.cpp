#include <algorithm>
#include <filesystem>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

constexpr Duration wait_poll_interval = 250ms;

std::string reported_marker(const Record& record) {
  return RecordPaths(record.id).folder + "/reported";
}

/// Returns the oldest first.
std::vector<std::string> unreported_jobs(JobFinder& finder) {
  const std::string folder = std::filesystem::current_path();
  std::vector<std::string> ids;
  for (const Record& record : finder.list().records) {
    if (record.submission && record.folder == folder && !is_regular_file(reported_marker(record))) {
      ids.insert(ids.begin(), record.id);
    }
  }
  return ids;
}

void report_end(const Record& record) {
  const JobStatus& status = record.status;
  std::string text = formatted("job {} {}", record.id,
                               status.state == State::lost ? "was lost" : name_of(status.state));
  if (status.failure && status.failure->reason.starts_with("stopped ")) {
    text = formatted("job {} was {}", record.id, status.failure->reason);
  } else if (status.failure) {
    text += ": " + status.failure->reason;
  }
  print_note(text);
  if (record.submission) replace_file(reported_marker(record), "");
}

}  // namespace

int wait_command(Arguments arguments) {
  Flags flags("trun wait [JOB...] [--timeout T]",
              "Waits for jobs to end, and exits with the status of the first that has failed.\n"
              "Without JOB, it takes those submitted from this folder that it has not reported.",
              "trun wait --timeout 8h && trun pull");
  Duration timeout{};
  flags.option("--timeout", "T", "Give up after this long, with status 124 (none)",
               [&](const auto& value) { timeout = parse_duration(value); });
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  std::vector<std::string> jobs = flags.parse(arguments, SIZE_MAX);
  const Instant deadline = timeout == 0ms ? Instant::max() : Clock::now() + timeout;
  Reach reach = job_flags.reach();
  if (timeout > 0ms)
    reach.dial.connect_timeout = std::min(reach.dial.connect_timeout, std::max(timeout, 1000ms));
  JobFinder finder(std::move(reach));
  for (std::string& job : jobs) job = finder.find(job).id;
  if (jobs.empty()) jobs = unreported_jobs(finder);
  if (jobs.empty()) print_note("no job submitted from this folder is left to wait for");

  int first_failure = 0;
  bool was_stale = false;
  for (auto job = jobs.begin(); job != jobs.end();) {
    const Record record = finder.find(*job);
    if (has_ended(record.status.state)) {
      report_end(record);
      if (first_failure == 0) first_failure = record.status.exit_code.value_or(exit_status::host);
      ++job;
      continue;
    }
    const bool is_stale = record.submission && record.submission->is_stale;
    if (!std::exchange(was_stale, is_stale) && is_stale) {
      print_note(formatted("the hosts of job {} do not answer; trying again", record.id));
    }
    if (Clock::now() >= deadline) {
      throw Error(ErrorCode::timeout, formatted("job {} has not ended after {} (--timeout)",
                                                record.id, format_duration(timeout)));
    }
    finder.pause(wait_poll_interval);
  }
  return first_failure;
}

}  // namespace trun
