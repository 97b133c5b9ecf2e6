#include "orchestrator/report/report.hpp"

#include <algorithm>
#include <array>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/log_times.hpp"
#include "orchestrator/record/rank_table.hpp"
#include "orchestrator/record/store.hpp"
#include "orchestrator/report/charts.hpp"

namespace trun {
namespace {

constexpr std::size_t samples_file_bytes_max = std::size_t{256} << 20;
constexpr std::size_t table_columns = 120;
constexpr std::array measure_titles{"CPU", "GPU", "Memory", "Waiting for other ranks"};

constexpr std::string_view page_start = R"html(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 960px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.1em; margin: 1.4em 0 .3em } h3 { font-size: 1em; margin: .8em 0 .2em }
th { text-align: left; vertical-align: top; font-weight: normal; color: #5a6472; padding-right: 1.5em }
td { overflow-wrap: anywhere }
pre { background: #f4f6f8; padding: .7em; margin: 0; overflow-x: auto; font-size: 12.5px }
svg { width: 100%; display: block } text { font-size: 12px; fill: #5a6472 } text.inside { fill: white }
.grid { stroke: #e1e5ea } .line { fill: none; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round }
.failed { fill: #c8442c } .succeeded { fill: #1f8a5b } .stopped { fill: #5a6472 }
.running { fill: #0072b2 } .save { fill: #1c2430 }
.legend { margin: 0 0 0 70px; font-size: 12px; color: #5a6472 } .legend span { margin-right: 1.2em; white-space: nowrap }
.legend i { display: inline-block; width: 14px; height: 4px; margin: 0 4px 3px 0 }
.legend i.shade { height: 10px; margin: 0 } .note { color: #8a5a00 }
</style>
)html";

std::string preformatted(std::string_view text) {
  std::string html = "<pre>";
  for (const std::string_view line : split(trim(text), '\n')) html += escape_html(line) + "\n";
  return html + "</pre>";
}

ReportedAttempt read_reported_attempt(const Record& record, std::uint32_t number,
                                      std::vector<std::string>& notes) {
  ReportedAttempt attempt{number};
  const bool is_latest = number == record.status.attempt;
  const std::string path = RecordPaths(record.id).samples_file(number);
  try {
    const AttemptEnd end = read_attempt_end(record, number);
    attempt.failure = end.failure;
    attempt.is_running = is_latest && !has_ended(record.status.state) && !end.failure;
    attempt.began = is_latest ? record.status.attempt_started : end.started;
    attempt.ended = is_latest ? record.updated : end.updated;
    // A record of trun 0.1 has no times of attempts.
    if (attempt.began == 0 && record.status.attempt == 0 && record.world_size > 0)
      attempt.began = record.started;
    if (const auto text = read_file(path, samples_file_bytes_max))
      attempt.samples = parse_samples_file(*text);
  } catch (const Error& error) {
    notes.push_back(formatted("A file of attempt {} cannot be read: {}", number, error.message()));
  }
  return attempt;
}

std::vector<std::string> name_each_rank(const JobStatus& status,
                                        const std::vector<ReportedAttempt>& attempts) {
  const Plan plan = recorded_plan(status, status.ranks);
  std::vector<std::string> names;
  for (Rank rank{}; rank < plan.world_size(); ++rank)
    names.push_back(plan.describe(std::array{rank}));
  // The job may have had more ranks before it lost a host.
  for (const ReportedAttempt& attempt : attempts) {
    const Samples::Rows& rows = attempt.samples.rows.front();
    while (!rows.empty() && names.size() < rows.front().size())
      names.push_back(formatted("rank {}", names.size()));
  }
  return names;
}

std::string summary_table(const Record& record) {
  const JobStatus& status = record.status;
  std::string html = "<table>";
  const auto add = [&](std::string_view label, const std::string& text) {
    html += formatted("<tr><th>{}<td>{}", label, escape_html(text));
  };
  const std::string took = format_duration(duration_of_seconds(record.updated - record.started));
  const std::string exit = status.exit_code ? formatted(", exit status {}", *status.exit_code) : "";
  add("State", formatted("{} after {}{}", name_of(status.state), took, exit));
  add("Command", printable(join(record.command, " "), 2000));
  add("Started", format_timestamp(static_cast<std::uint64_t>(std::max(record.started, 0.0) * 1000))
                     .substr(0, 19));
  add("Size",
      formatted("{} on {}, {}", count_of(record.world_size, "rank"),
                count_of(record.host_count, "host"), count_of(status.attempt + 1, "attempt")));
  if (const auto& last = status.checkpoint)
    add("Checkpoint", formatted("generation {}, {}", last->generation, format_bytes(last->bytes)));
  if (status.queue)
    add("Queue", formatted("place {}: {}", status.queue->position, status.queue->reason));
  if (!status.stragglers.empty()) add("Slow ranks", format_ranges(status.stragglers));
  return html + "</table>";
}

std::string verdicts(const Record& record, const std::vector<ReportedAttempt>& attempts) {
  std::string html;
  for (const ReportedAttempt& attempt : attempts) {
    if (attempt.failure)
      html +=
          formatted("<h3>Attempt {}</h3>{}", attempt.number, preformatted(attempt.failure->reason));
  }
  const std::optional<Failure>& last = attempts.back().failure;
  if (const auto& own = record.status.failure; own && (!last || last->reason != own->reason))
    html += "<h3>The job</h3>" + preformatted(own->reason);
  return html.empty() ? html : "<h2>Verdicts</h2>" + html;
}

}  // namespace

std::string report_page(const Record& record, std::vector<std::string> notes) {
  const std::uint32_t latest = record.status.attempt;
  const std::uint32_t first = latest - std::min(latest, reported_attempts_max - 1);
  if (first > 0)
    notes.push_back(formatted("The first {} are left out.", count_of(first, "attempt")));
  std::vector<ReportedAttempt> attempts;
  for (std::uint32_t number = first; number <= latest; ++number)
    attempts.push_back(read_reported_attempt(record, number, notes));
  const Charts charts(
      attempts, name_each_rank(record.status, attempts),
      first > 0 && attempts.front().began > 0 ? attempts.front().began : record.started,
      record.updated);

  const std::string title =
      escape_html(record.name.empty() ? record.id : formatted("{} ({})", record.name, record.id));
  std::string page = formatted("{0}<title>Job {1}</title><h1>Job {1}</h1>{2}", page_start, title,
                               summary_table(record));
  for (const std::string& note : notes)
    page += formatted(R"(<p class="note">{}</p>)", escape_html(note));
  page += "<h2>Timeline</h2>" + charts.timeline();
  for (std::size_t index = 0; index < measure_titles.size(); ++index) {
    const std::string chart = charts.measure(index);
    if (!chart.empty()) page += formatted("<h2>{}</h2>{}\n", measure_titles.at(index), chart);
  }
  page += verdicts(record, attempts);
  if (!record.status.ranks.empty())
    page += "<h2>Ranks</h2>" + preformatted(rank_table(record.status, table_columns));
  return page + "</html>\n";
}

}  // namespace trun
