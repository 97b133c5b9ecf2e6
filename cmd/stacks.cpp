#include "base/error.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {

int stacks_command(Arguments arguments) {
  Flags flags("trun stacks [JOB]", "Shows where each rank of a running job is, the odd ones first.",
              "trun stacks last");
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  JobFinder finder(job_flags.reach());
  const Record record = finder.find(words.empty() ? "last" : words.front());
  if (record.status.suspended)
    throw UsageError(formatted("job {} is suspended; resume it with fg", record.id));
  std::optional<std::string> answer;
  if (record.submission && !has_ended(record.status.state)) {
    answer = finder.ask_head(record, std::string(control::stacks));
  } else {
    const std::optional<ControlClient> launcher = reach_launcher(record);
    if (!launcher) {
      throw UsageError(
          formatted("job {} is not running; see trun status {}", record.id, record.id));
    }
    launcher->send(control::stacks);
    answer = launcher->await_answer(60s);
  }
  if (!answer)
    throw Error(ErrorCode::system,
                formatted("job {} ended, or its launcher does not answer", record.id));
  print(*answer);
  return 0;
}

}  // namespace trun
