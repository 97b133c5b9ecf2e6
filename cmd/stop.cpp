#include <csignal>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {
namespace {

int report_earlier_end(const Record& record) {
  print_note(formatted("job {} has already ended ({})", record.id, name_of(record.status.state)));
  return 0;
}

/// The request is repeated, because the head may change before it has acted on it.
int stop_submitted(JobFinder& finder, Record record) {
  constexpr int tries_max = 3;
  for (int failures = 0; !has_ended(record.status.state); record = finder.find(record.id)) {
    failures = finder.stop(record) ? 0 : failures + 1;
    if (failures == tries_max) {
      throw Error(ErrorCode::system,
                  formatted("no host of job {} answers, so it may still run", record.id));
    }
    finder.pause(200ms);
  }
  print_note(formatted("job {} has stopped", record.id));
  return 0;
}

}  // namespace

int stop_command(Arguments arguments) {
  Flags flags("trun stop JOB", "Ends a running job as SIGTERM would, and waits until it has ended.",
              "trun stop last");
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  if (words.empty())
    throw UsageError("name the job, as in: trun stop last", "trun status lists the jobs");
  JobFinder finder(job_flags.reach());
  const Record record = finder.find(words.front());
  if (has_ended(record.status.state)) return report_earlier_end(record);
  if (record.submission) return stop_submitted(finder, record);
  // The request goes to the job's own socket, so it cannot reach whatever else has that pid now.
  const std::optional<ControlClient> launcher = reach_launcher(record);
  if (!launcher) return report_earlier_end(finder.find(record.id));
  launcher->send(control::stop);
  if (record.status.suspended && launcher->launcher() > 0) ::kill(launcher->launcher(), SIGCONT);
  static_cast<void>(launcher->await_answer(duration_max));
  print_note(formatted("job {} has stopped", record.id));
  return 0;
}

}  // namespace trun
