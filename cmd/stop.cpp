#include <csignal>

#include "cmd/commands.hpp"
#include "cmd/print.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/launcher/control_port.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/clock.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

int stop_command(Arguments arguments) {
  Flags flags("trun stop JOB",
              "Ends a running job as SIGTERM would, and waits until it has ended.");
  const std::vector<std::string> words = flags.parse(arguments, 1);
  if (words.empty())
    throw UsageError("name the job, as in: trun stop last\ntrun status lists the jobs");
  const Record record = find_record(words.front());
  if (has_ended(record.status.state)) {
    print_note(formatted("job {} has already ended ({})", record.id, name_of(record.status.state)));
    return 0;
  }
  // The request goes to the job's own socket, so it cannot reach whatever else has that pid now.
  const ControlClient launcher = reach_launcher(record);
  launcher.send(control::stop);
  if (record.status.suspended && launcher.launcher() > 0) ::kill(launcher.launcher(), SIGCONT);
  static_cast<void>(launcher.await_answer(duration_max));
  print_note(formatted("job {} has stopped", record.id));
  return 0;
}

}  // namespace trun
