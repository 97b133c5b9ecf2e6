#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/client/host_command.hpp"

namespace trun {

int exec_command(Arguments arguments) {
  Flags flags("trun exec [OPTIONS] [--] COMMAND...",
              "Runs a shell command once on every host, at home, and folds equal output.\n"
              "It reads ./hosts.toml unless hosts are named.",
              "trun exec 'df -h . | tail -1'");
  JobFlags job_flags(flags, JobFlags::Offer::selection);
  const std::string script = join(flags.parse_before_program(arguments), " ");
  if (trim(script).empty()) throw UsageError("no command to run", "try: trun exec uptime");
  JobSpec spec = job_flags.make_spec_for_hosts({"/bin/sh", "-c", "--", script});
  for (Host& host : spec.host_list.hosts) {
    if (host.workdir.empty()) host.workdir = "~";
  }
  return run_on_every_host(spec, job_flags.launch_options(spec).dial);
}

}  // namespace trun
