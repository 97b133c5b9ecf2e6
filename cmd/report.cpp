#include "orchestrator/report/report.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {

int report_command(Arguments arguments) {
  Flags flags("trun report [JOB] [--output FILE]",
              "Writes one HTML page about a job: its attempts, checkpoints and verdicts, and\n"
              "each rank's use over time.",
              "trun report last --output job.html");
  std::string path;
  flags.option("-o,--output", "FILE", "Write there; - is stdout (trun-report-ID.html)",
               [&](const auto& value) { path = value; });
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  JobFinder finder(job_flags.reach());
  const Record record = finder.find(words.empty() ? "last" : words.front(), JobFinder::Ranks::live);
  const std::uint32_t latest = record.status.attempt;
  const std::vector<std::string> notes =
      finder.fetch_logs(record, latest - std::min(latest, reported_attempts_max - 1), latest);
  for (const std::string& note : notes) print_note(note);
  const std::string page = report_page(record, notes);
  if (path == "-") {
    print(page);
    return 0;
  }
  if (path.empty()) path = formatted("trun-report-{}.html", record.id);
  const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file || !write_all(file.get(), page))
    throw UsageError(formatted("cannot write {}: {}", quote(path), errno_text(errno)),
                     "--output names another file");
  print(path + "\n");
  return 0;
}

}  // namespace trun
