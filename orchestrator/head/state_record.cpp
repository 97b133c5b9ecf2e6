#include "orchestrator/head/state_record.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

Submission submission_of(const SharedState& state, const JobSpec& spec) {
  Submission submission{.term = state.stamp.term,
                        .serial = state.stamp.serial,
                        .own_folder = spec.project.own_folder,
                        .is_final = state.has_result};
  for (const Member& member : state.members) {
    submission.hosts.push_back(login_of(member.host));
    if (member.id == state.head) submission.head = member.host.name;
    if (std::ranges::count(state.voters, member.id) > 0)
      submission.voters.push_back(member.host.name);
  }
  return submission;
}

std::string ranks_name(std::uint32_t attempt) {
  return formatted("attempt-{}/ranks.json", attempt);
}

}  // namespace

Record record_in(const Progress& progress) {
  Record record = parse_job_file(progress.job_file);
  JobStatus& status = record.status;
  if (record.world_size > 0)
    status.ranks = parse_ranks_file(progress.ranks_files.at(status.attempt));
  if (status.failure) status.failure->exit_code = progress.exit_code;
  return record;
}

Record record_in(const SharedState& state, const JobSpec& spec) {
  Record record = record_in(WireReader(state.progress).read<Progress>());
  record.submission = submission_of(state, spec);
  return record;
}

Variables files_of(const SharedState& state, const JobSpec& spec) {
  auto progress = WireReader(state.progress).read<Progress>();
  Variables files{{"job.json", std::move(progress.job_file)},
                  {"submission.json", submission_file_text(submission_of(state, spec))}};
  for (auto& [attempt, text] : progress.ranks_files) files[ranks_name(attempt)] = std::move(text);
  return files;
}

}  // namespace trun
