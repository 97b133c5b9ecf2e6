#include "orchestrator/client/print_logs.hpp"

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

std::string describe_absent_task(const Record& record, std::uint64_t task) {
  return has_ended(record.status.state)
             ? formatted(
                   "job {} ran no task {}; tasks count from 1, and those that --results "
                   "skipped are not in its logs",
                   record.id, task)
             : formatted("task {} of job {} has not begun; -f waits for it", task, record.id);
}

/// Prints an attempt's logs, and then its verdict, which it returns. With `follow` it keeps
/// `record` up to date, and goes on until the next attempt has begun or the job has ended.
std::optional<Failure> print_attempt(JobFinder& finder, Record& record, std::uint32_t attempt,
                                     const LogChoice& choice, bool follow, bool with_verdict) {
  std::optional<LogReader> reader;
  std::optional<Failure> verdict;
  std::vector<std::string> said;
  while (true) {
    const bool is_over = has_ended(record.status.state) || attempt < record.status.attempt;
    const bool may_have_failed = with_verdict && (is_over || record.status.failure);
    const AttemptEnd end =
        may_have_failed && !verdict ? read_attempt_end(record, attempt) : AttemptEnd{};
    std::vector<std::string> notes = finder.fetch_logs(record, attempt, attempt);
    if (said.empty() && !notes.empty()) print_note(notes.front());
    said = std::move(notes);
    const bool is_known = attempt == record.status.attempt ||
                          is_regular_file(RecordPaths(record.id).ranks_file(attempt));
    if (!reader && record.world_size > 0 && is_known) reader.emplace(record, attempt, choice);
    if (reader) reader->print_new(is_over || !follow);
    if (choice.task) {
      const bool has_begun = reader && reader->task()->has_begun();
      if (!has_begun && (is_over || !follow))
        throw UsageError(describe_absent_task(record, *choice.task));
      if (has_begun && reader->task()->has_ended()) return std::nullopt;
    }
    // A restart can be long in coming, but a job that ends has its verdict as its last words.
    const bool is_due = is_over || record.status.state == State::restarting;
    if (end.is_final && end.failure && is_due) {
      verdict = end.failure;
      print_note(verdict->reason);
    }
    if (is_over || !follow) return verdict;
    finder.pause(record.submission ? 250ms : 100ms);
    record = record.submission ? finder.find(record.id) : find_record(record.id);
  }
}

/// A job can end for another reason than its last attempt did, or add to that one.
void print_rest_of_reason(std::string_view reason, const std::optional<Failure>& printed) {
  if (printed && reason == printed->reason) return;
  if (printed && reason.starts_with(printed->reason + "\n")) {
    reason.remove_prefix(printed->reason.size() + 1);
  }
  print_note(reason);
}

}  // namespace

void print_logs(JobFinder& finder, Record& record, LogOptions options) {
  auto& [choice, follow, attempt, all_attempts] = options;
  const std::uint32_t latest = record.status.attempt;
  if (!attempt && !all_attempts && latest > 0) {
    print_note(formatted("this is attempt {}; --attempt 0 shows the first, and --attempt all each",
                         latest));
  }
  for (std::uint32_t current = all_attempts ? 0 : attempt.value_or(latest);; ++current) {
    const std::optional<Failure> verdict =
        print_attempt(finder, record, current, choice, follow, !attempt);
    if (attempt || choice.task) return;
    if (current == record.status.attempt) {
      if (record.status.failure) print_rest_of_reason(record.status.failure->reason, verdict);
      return;
    }
    print_note(formatted("restarted as attempt {}", current + 1));
    if (current >= latest) choice.tail.reset();
  }
}

}  // namespace trun
