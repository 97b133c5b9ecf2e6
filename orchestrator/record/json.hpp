// All the JSON that trun reads and writes about jobs.
#pragma once

#include "orchestrator/plan/plan.hpp"
#include "orchestrator/record/record.hpp"

namespace trun {

[[nodiscard]] std::string_view name_of(State state);

[[nodiscard]] std::string job_file_text(const Record& record);
[[nodiscard]] std::string ranks_file_text(const Record& record);

/// These three throw Error, saying what is wrong but not in which file.
[[nodiscard]] Record parse_job_file(std::string_view text);
[[nodiscard]] std::vector<RankStatus> parse_ranks_file(std::string_view text);
[[nodiscard]] AttemptEnd parse_attempt_end(std::string_view ranks_file_text);

/// These serve `trun status JOB --json`, `trun status --json` and `--dry-run --json`.
[[nodiscard]] std::string status_json(const Record& record,
                                      std::span<const std::optional<Failure>> attempts);
[[nodiscard]] std::string job_list_json(std::span<const Record> records);
[[nodiscard]] std::string plan_json(const Plan& plan);

[[nodiscard]] std::string submission_file_text(const Submission& submission);
[[nodiscard]] Submission parse_submission_file(std::string_view text);

}  // namespace trun
