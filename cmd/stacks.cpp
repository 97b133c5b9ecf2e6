#include "cmd/commands.hpp"
#include "cmd/print.hpp"
#include "orchestrator/launcher/control_port.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

int stacks_command(Arguments arguments) {
  Flags flags("trun stacks [JOB]",
              "Shows where each rank of a running job is, the odd ones first.");
  const std::vector<std::string> words = flags.parse(arguments, 1);
  const Record record = find_record(words.empty() ? "last" : words.front());
  if (record.status.suspended)
    throw UsageError(formatted("job {} is suspended; resume it with fg", record.id));
  const ControlClient launcher = reach_launcher(record);
  launcher.send(control::stacks);
  const auto answer = launcher.await_answer(60s);
  if (!answer)
    throw Error(exit_status::host,
                formatted("job {} ended, or its launcher does not answer", record.id));
  print(*answer);
  return 0;
}

}  // namespace trun
