// trun logs: prints what a job's ranks have printed, and how each attempt ended.
#include "base/error.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/values.hpp"
#include "orchestrator/client/print_logs.hpp"
#include "orchestrator/hosts/host.hpp"
#include "orchestrator/job/status.hpp"

namespace trun {

int logs_command(Arguments arguments) {
  Flags flags("trun logs [JOB] [OPTIONS]", "Prints a job's saved stdout and stderr, rank by rank.",
              "trun logs --show-ranks 0 --tail 20 --follow");
  LogChoice choice;
  bool follow = false;
  bool all_attempts = false;
  std::optional<std::uint32_t> attempt;
  flags.option("--show-ranks", "LIST", "Only these ranks: 0,4-7", [&](const auto& value) {
    choice.ranks = parse_number_list(value, "ranks", ranks_max);
  });
  flags.flag("-f,--follow", "Go on until the job ends, through restarts", follow);
  flags.flag("-t,--timestamps", "With times, and all ranks in the order of those",
             choice.timestamps);
  flags.option("--tail", "N", "Only the last N lines of each rank's streams",
               [&](const auto& value) { choice.tail = parse_count(value, 0, UINT32_MAX); });
  flags.option("--attempt", "N|all", "That attempt, from 0, or all in turn (the latest)",
               [&](const auto& value) {
                 all_attempts = value == "all";
                 if (!all_attempts) attempt = parse_count(value, 0, UINT32_MAX);
               });
  flags.option("--task", "N", "Only that task of a pool's --tasks, from 1",
               [&](const auto& value) { choice.task = parse_count(value, 1, UINT32_MAX); });
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, 1);

  JobFinder finder(job_flags.reach());
  Record record = finder.find(words.empty() ? "last" : words.front());
  if (attempt > record.status.attempt) {
    throw UsageError(formatted("job {} has no attempt {}; its latest is {}", record.id, *attempt,
                               record.status.attempt));
  }
  if (choice.ranks && record.world_size > 0 && choice.ranks->size() > record.world_size) {
    throw UsageError(formatted("--show-ranks names rank {}, but the job's ranks are 0 to {}",
                               choice.ranks->size() - 1, record.world_size - 1));
  }
  if (choice.task && !record.has_transcripts) {
    throw UsageError(formatted(
        "--task is for a job of trun pool --tasks, and job {} keeps no output by task; choose its "
        "processes with --show-ranks",
        record.id));
  }
  if (choice.task && (choice.ranks || choice.tail || choice.timestamps))
    throw UsageError("--task shows all of a task; leave out --show-ranks, --tail and --timestamps");
  print_logs(finder, record, {choice, follow, attempt, all_attempts});
  return 0;
}

}  // namespace trun
