#include "orchestrator/pull/pull.hpp"

#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {

int pull_command(Arguments arguments) {
  Flags flags("trun pull [JOB [PATH...]] [--to DIR] [--watch]",
              "Fetches what a job wrote in its folder, from all its hosts, into one tree.\n"
              "JOB is the last one unless it is named. A PATH is fetched whatever its age.",
              "trun pull last out/model.pt --to results");
  PullOptions options;
  flags.option("--to", "DIR", "Put the files there (trun-results/ID)", [&](const auto& value) {
    if (value.empty()) throw UsageError("the folder's name is empty");
    options.destination = value;
  });
  flags.flag("--watch", "Keep them up to date until the job ends", options.watch);
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, SIZE_MAX);
  const Reach reach = job_flags.reach();
  JobFinder finder(reach);
  const Record record = finder.find(words.empty() ? "last" : words.front());
  if (!words.empty()) options.paths.assign(words.begin() + 1, words.end());

  const JobSpec spec = job_flags.make_spec({"trun"});
  options.hosts = reach.hosts;
  options.host_timeout = spec.timing.host_timeout;
  options.launch = job_flags.launch_options(spec);
  options.launch.dial = dial_for(record, options.launch.dial);
  return pull(finder, record, options);
}

}  // namespace trun
