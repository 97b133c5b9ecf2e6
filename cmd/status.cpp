#include <algorithm>
#include <ranges>
#include <utility>

#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/screen.hpp"
#include "orchestrator/job/pool.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/output/terminal.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/rank_table.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {
namespace {

// Jobs that still run are listed whatever their number.
constexpr std::size_t ended_jobs_shown_max = 15;
// Of more attempts than twice this, only so many of the first and of the last are shown.
constexpr std::uint32_t attempts_shown_at_each_end = 10;

std::string or_dash(const std::optional<int>& number) {
  return number ? std::to_string(*number) : "-";
}

std::string time_between(WallTime from, WallTime to) {
  const Duration span = duration_of_seconds(to - from);
  return format_duration(span < 1s ? span : std::chrono::floor<std::chrono::seconds>(span));
}

bool is_stale(const Record& record) {
  return record.submission && record.submission->may_be_outdated();
}

std::string describe_place(const QueueStatus& queue) {
  return formatted("place {}: {}", queue.position, printable(queue.reason, 1000));
}

std::string job_table(const std::vector<Record>& records, std::size_t ended_max) {
  std::vector<std::vector<std::string>> rows{
      {"JOB", "STATE", "EXIT", "RANKS", "AGE", "TOOK", "NAME OR COMMAND"}};
  std::size_t ended = 0;
  for (const Record& record : records) {
    const State state = record.status.state;
    if (has_ended(state) && ++ended > ended_max) continue;
    rows.push_back({printable(record.id),
                    formatted("{}{}", name_of(state), is_stale(record) ? "?" : ""),
                    or_dash(record.status.exit_code), std::to_string(record.world_size),
                    time_between(record.started, wall_time()),
                    state == State::lost ? "-" : time_between(record.started, record.updated),
                    printable(record.name.empty() ? join(record.command, " ") : record.name)});
  }
  const std::string last_heading = rows.front().back();
  const std::size_t used = format_table(rows).find(last_heading);
  const std::size_t room =
      std::max<std::size_t>(terminal_size().columns, used + last_heading.size()) - used;
  for (std::vector<std::string>& row : rows) row.back() = clip(row.back(), room);
  std::string table = format_table(rows);
  for (const Record& record : std::views::reverse(records)) {
    const std::optional<QueueStatus>& queue = record.status.queue;
    if (queue && !has_ended(record.status.state))
      table += formatted("{} is at {}\n", printable(record.id), describe_place(*queue));
  }
  if (ended > ended_max) {
    table += formatted("and {}; --json lists all\n", count_of(ended - ended_max, "older job"));
  }
  if (std::ranges::any_of(records, is_stale))
    table += "? marks the last known state of a job whose head does not answer\n";
  return table;
}

std::string describe_state(const Record& record) {
  const JobStatus& status = record.status;
  const std::string took = time_between(record.started, record.updated);
  if (record.submission && record.submission->is_head_silent) {
    return formatted("{} when last seen; its head on {} does not answer", name_of(status.state),
                     printable(record.submission->head));
  }
  if (is_stale(record))
    return formatted("{} when last seen; its hosts do not answer", name_of(status.state));
  if (record.submission && record.submission->lacks_head) return "waiting for a new head";
  if (status.state == State::lost && !record.submission) {
    return formatted("lost: its launcher, pid {} on {}, died", record.launcher_pid,
                     printable(record.launcher_host));
  }
  if (status.queue && !has_ended(status.state))
    return formatted("{}, {} old", name_of(status.state),
                     time_between(record.started, wall_time()));
  if (!has_ended(status.state))
    return formatted("{}, started {} ago", status.suspended ? "suspended" : name_of(status.state),
                     took);
  return formatted("{} after {}, exit status {}", name_of(status.state), took,
                   or_dash(status.exit_code));
}

std::string describe_checkpoint(const JobStatus& status) {
  if (!status.checkpoint) return formatted("none yet in {}", quote(status.checkpoint_folder));
  const CheckpointStatus& last = *status.checkpoint;
  std::vector<std::string> hosts;
  hosts.reserve(last.holders.size());
  for (const JobFolder& holder : last.holders) hosts.push_back(printable(holder.host.name));
  return formatted("generation {}, {} old, {}, on {}{}{}", last.generation,
                   time_between(last.time, wall_time()), format_bytes(last.bytes),
                   list_some(hosts, 4),
                   last.copies < 2 ? "; one copy only, for lack of a second disk" : "",
                   last.is_best_effort ? "; a best effort" : "");
}

/// A damaged file of an earlier attempt costs a note, and hides nothing else.
std::optional<Failure> failure_of_attempt(const Record& record, std::uint32_t attempt) {
  try {
    return read_attempt_end(record, attempt).failure;
  } catch (const Error& error) {
    print_note(error.what());
    return std::nullopt;
  }
}

std::vector<std::optional<Failure>> failures_of_attempts(const Record& record) {
  std::vector<std::optional<Failure>> failures;
  for (std::uint32_t attempt = 0; attempt <= record.status.attempt; ++attempt) {
    failures.push_back(failure_of_attempt(record, attempt));
  }
  return failures;
}

void add_attempt_rows(const Record& record, std::vector<std::vector<std::string>>& rows) {
  const std::uint32_t latest = record.status.attempt;
  for (std::uint32_t attempt = 0; attempt <= latest; ++attempt) {
    if (attempt == attempts_shown_at_each_end && latest > 2 * attempts_shown_at_each_end) {
      const std::uint32_t skipped = latest + 1 - 2 * attempts_shown_at_each_end;
      rows.push_back({"", formatted("{} more; --json lists all", skipped)});
      attempt += skipped;
    }
    const std::optional<Failure> failure = failure_of_attempt(record, attempt);
    std::string text(attempt == latest ? name_of(record.status.state) : "failed");
    if (failure) text = printable(first_line(failure->reason), 400);
    rows.push_back({formatted("Attempt {}", attempt), text});
  }
}

void add_head_rows(const Record& record, std::vector<std::vector<std::string>>& rows) {
  const Submission& submission = record.submission.value();
  if (!submission.lacks_head) {
    rows.push_back({"Head", printable(formatted("{}, with the voters {}", submission.head,
                                                list_some(submission.voters)))});
    return;
  }
  const std::string why = describe_lack_of_head(record);
  std::string label = "Head";
  for (const std::string_view line : split(why, '\n'))
    rows.push_back({std::exchange(label, ""), std::string(line)});
}

/// A record that is damaged may name ranks that the job lacks.
std::string name_known_ranks(const JobStatus& status, std::vector<Rank> ranks) {
  std::erase_if(ranks, [&](Rank rank) { return rank >= status.ranks.size(); });
  return ranks.empty() ? "the GPUs or the network"
                       : recorded_plan(status, status.ranks).name_ranks(ranks);
}

std::string job_details(const Record& record, std::size_t columns) {
  const JobStatus& status = record.status;
  std::vector<std::vector<std::string>> rows{
      {"Job",
       printable(record.id) + (record.name.empty() ? "" : " (" + printable(record.name) + ")")},
      {"State", describe_state(record)},
      {"Command", printable(join(record.command, " "))}};
  if (record.submission) {
    add_head_rows(record, rows);
  } else if (!status.ranks.empty()) {
    rows.push_back({"Logs", RecordPaths(record.id).attempt_folder(status.attempt)});
  }
  if (!std::ranges::all_of(status.folders, [](const auto& each) { return each.host.is_local; })) {
    rows.push_back({"Outputs", describe_folders(status.folders)});
    rows.push_back({"", formatted("trun pull {} fetches them", printable(record.id))});
  }
  if (status.queue && !has_ended(status.state))
    rows.push_back({"Queue", describe_place(*status.queue)});
  if (!status.checkpoint_folder.empty())
    rows.push_back({"Checkpoint", describe_checkpoint(status)});
  if (const auto& waiting = status.waiting) {
    rows.push_back(
        {"Waiting",
         formatted("{} has waited {} for {}", printable(waiting->description, 400),
                   format_duration(waiting->waited), name_known_ranks(status, waiting->missing))});
    for (const std::string_view line : split(waiting->details, '\n')) {
      if (!line.empty()) rows.push_back({"", printable(line, 400)});
    }
  }
  if (!status.stragglers.empty())
    rows.push_back(
        {"Slow", "the others keep waiting for " + name_known_ranks(status, status.stragglers)});
  if (status.attempt > 0) add_attempt_rows(record, rows);
  if (status.tasks) rows.push_back({"Tasks", describe(*status.tasks)});
  if (status.failure) {
    std::string label = "Cause";
    for (const std::string_view line : split(status.failure->reason, '\n')) {
      rows.push_back({std::exchange(label, ""), printable(line, 1000)});
    }
  }
  if (status.ranks.empty()) return format_table(rows);

  return format_table(rows) + "\n" + rank_table(status, columns);
}

std::string report(JobFinder& finder, const std::optional<std::string>& job, bool json,
                   bool& has_ended_now) {
  const auto show = [&](const Record& record) {
    has_ended_now = job && has_ended(record.status.state);
    return json ? status_json(record, failures_of_attempts(record))
                : job_details(record, terminal_size().columns);
  };
  if (job) return show(finder.find(*job, JobFinder::Ranks::live));
  const auto [records, failures] = finder.list();
  for (const std::string& failure : failures) print_note(failure);
  if (json) return job_list_json(records);
  if (records.empty()) return "No jobs yet. Try: trun -n 4 hostname\n";
  const auto runs = [](const Record& record) { return !has_ended(record.status.state); };
  if (std::ranges::count_if(records, runs) != 1) return job_table(records, ended_jobs_shown_max);
  const Record& running = *std::ranges::find_if(records, runs);
  if (is_stale(running) || running.status.queue) return job_table(records, ended_jobs_shown_max);
  const bool has_ranks = running.submission && !running.status.ranks.empty();
  return job_table(records, 2) + "\n" +
         show(has_ranks ? running : finder.find(running.id, JobFinder::Ranks::live));
}

}  // namespace

int status_command(Arguments arguments) {
  Flags flags("trun status [JOB] [--json] [--watch]",
              "Lists recent jobs, or shows one job's ranks.\n"
              "JOB is an id, the start of one, a --name, or 'last'.",
              "trun status last --watch");
  bool json = false;
  bool watch = false;
  flags.flag("--json", "Print JSON", json);
  flags.flag("--watch", "Again every second, until JOB ends or Ctrl-C", watch);
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  JobFinder finder(job_flags.reach());
  std::optional<std::string> job;
  if (!words.empty()) job = watch ? finder.find(words.front()).id : words.front();
  for (bool ended = false;; finder.pause(1s)) {
    const std::string text = report(finder, job, json, ended);
    print(watch && !json ? as_screen(text) : text);
    if (!watch || ended) return 0;
  }
}

}  // namespace trun
