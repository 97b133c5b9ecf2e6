#include <algorithm>
#include <thread>
#include <utility>

#include "cmd/commands.hpp"
#include "cmd/print.hpp"
#include "cmd/rank_table.hpp"
#include "orchestrator/job/pool.hpp"
#include "orchestrator/launcher/control_port.hpp"
#include "orchestrator/output/terminal.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// Jobs that still run are listed whatever their number.
constexpr std::size_t ended_jobs_shown_max = 15;
constexpr std::size_t command_bytes_shown_max = 28;

std::string or_dash(const std::optional<int>& number) {
  return number ? std::to_string(*number) : "-";
}

std::string time_between(WallTime from, WallTime to) {
  const Duration span = duration_of_seconds(to - from);
  return format_duration(span < 1s ? span : std::chrono::floor<std::chrono::seconds>(span));
}

std::string job_table(const std::vector<Record>& records, std::size_t ended_max) {
  std::vector<std::vector<std::string>> rows{
      {"JOB", "STATE", "EXIT", "RANKS", "AGE", "TOOK", "NAME OR COMMAND"}};
  std::size_t ended = 0;
  for (const Record& record : records) {
    const State state = record.status.state;
    if (has_ended(state) && ++ended > ended_max) continue;
    rows.push_back({printable(record.id), std::string(name_of(state)),
                    or_dash(record.status.exit_code), std::to_string(record.world_size),
                    time_between(record.started, wall_time()),
                    state == State::lost ? "-" : time_between(record.started, record.updated),
                    printable(record.name.empty() ? join(record.command, " ") : record.name,
                              command_bytes_shown_max)});
  }
  std::string table = format_table(rows);
  if (ended > ended_max) {
    table += formatted("and {}; --json lists all\n", count_of(ended - ended_max, "older job"));
  }
  return table;
}

std::string describe_state(const Record& record) {
  const JobStatus& status = record.status;
  const std::string took = time_between(record.started, record.updated);
  if (status.state == State::lost) {
    return formatted("lost: its launcher, pid {} on {}, died", record.launcher_pid,
                     printable(record.launcher_host));
  }
  if (!has_ended(status.state))
    return formatted("{}, started {} ago", status.suspended ? "suspended" : name_of(status.state),
                     took);
  return formatted("{} after {}, exit status {}", name_of(status.state), took,
                   or_dash(status.exit_code));
}

std::string job_details(const Record& record, std::size_t columns) {
  const JobStatus& status = record.status;
  std::vector<std::vector<std::string>> rows{
      {"Job",
       printable(record.id) + (record.name.empty() ? "" : " (" + printable(record.name) + ")")},
      {"State", describe_state(record)},
      {"Command", printable(join(record.command, " "))}};
  if (!status.ranks.empty())
    rows.push_back({"Logs", RecordPaths(record.id).attempt_folder(status.attempt)});
  if (const auto& waiting = status.waiting) {
    rows.push_back(
        {"Waiting", formatted("{} has waited {} for {} {}", printable(waiting->description, 400),
                              format_duration(waiting->waited),
                              waiting->missing.size() == 1 ? "rank" : "ranks",
                              format_ranges(waiting->missing))});
  }
  if (const auto& earlier = status.restarted_after) {
    rows.push_back({"Attempt", formatted("{}, after {}", status.attempt,
                                         printable(first_line(earlier->reason)))});
  }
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

std::string report(const std::optional<std::string>& job, bool json, bool& has_ended_now) {
  const auto show = [&](Record record) {
    has_ended_now = job && has_ended(record.status.state);
    refresh_ranks(record);
    return json ? status_json(record) : job_details(record, terminal_size().columns);
  };
  if (job) return show(find_record(*job));
  const auto [records, failures] = list_records();
  for (const std::string& failure : failures) print_note(failure);
  if (json) return job_list_json(records);
  if (records.empty()) return "No jobs yet. Try: trun -n 4 hostname\n";
  const auto runs = [](const Record& record) { return !has_ended(record.status.state); };
  if (std::ranges::count_if(records, runs) != 1) return job_table(records, ended_jobs_shown_max);
  return job_table(records, 2) + "\n" + show(find_record(std::ranges::find_if(records, runs)->id));
}

/// Over the last screen, so that nothing flickers.
std::string as_screen(std::string_view text) {
  const TerminalSize size = terminal_size();
  const auto lines = split(trim(text), '\n');
  std::string screen = "\x1b[H\x1b[?7l";
  for (const std::string_view line :
       std::span(lines).first(std::min<std::size_t>(lines.size(), size.rows - 1U))) {
    screen += formatted("\x1b[K{}\n", line);
  }
  return screen + "\x1b[J\x1b[?7h";
}

}  // namespace

int status_command(Arguments arguments) {
  Flags flags("trun status [JOB] [--json] [--watch]",
              "Lists recent jobs, or shows one job's ranks.\n"
              "JOB is an id, the start of one, a --name, or 'last'.");
  bool json = false;
  bool watch = false;
  flags.flag("--json", "Print JSON", json);
  flags.flag("--watch", "Again every second, until JOB ends or Ctrl-C", watch);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  std::optional<std::string> job;
  if (!words.empty()) job = watch ? find_record(words.front()).id : words.front();
  for (bool ended = false;; std::this_thread::sleep_for(1s)) {
    const std::string text = report(job, json, ended);
    print(watch && !json && can_redraw(STDOUT_FILENO) ? as_screen(text) : text);
    if (!watch || ended) return 0;
  }
}

}  // namespace trun
