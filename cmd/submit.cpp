#include "orchestrator/client/submit.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/pool_flags.hpp"
#include "cmd/torchrun_flags.hpp"
#include "orchestrator/client/add_hosts.hpp"
#include "orchestrator/client/print_logs.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/task_files/task_job.hpp"

namespace trun {
namespace {

constexpr const char* submit_usage = "trun submit [OPTIONS] [--] PROGRAM [ARG...]";
constexpr std::size_t submitted_tasks_bytes_max = std::size_t{64} << 20;

/// Returns nothing if no task is left to run.
std::optional<TaskFiles> read_task_files(const std::string& path,
                                         const std::optional<std::string>& results) {
  if (results && (results->starts_with('/') || contains("/" + *results, "/../"))) {
    throw UsageError("--results of a submitted pool must lie in this folder; trun pull fetches it");
  }
  const auto tasks = path == "-" ? read_all(STDIN_FILENO, submitted_tasks_bytes_max)
                                 : read_file(path, submitted_tasks_bytes_max);
  if (!tasks) {
    throw UsageError(formatted("--tasks: cannot read {}: {}; a submitted pool takes up to {}",
                               quote(path), errno_text(errno),
                               format_bytes(submitted_tasks_bytes_max)));
  }
  // The head would find the same faults, but the user may be gone by then.
  const Descriptor copy = memory_file(*tasks);
  const bool has_results = results && ::access(results->c_str(), F_OK) == 0;
  const TaskJob checked(path == "-" ? formatted("/proc/self/fd/{}", copy.get()) : path,
                        has_results ? results : std::nullopt, false);
  return checked.is_empty() ? std::nullopt : std::optional(TaskFiles{*tasks, results});
}

/// Returns the record once the ranks run, or the job is queued or has ended.
Record await_start(JobFinder& finder, const std::string& id) {
  for (int failures = 0;; finder.pause(50ms)) {
    Record record = finder.find(id);
    const Submission& submission = record.submission.value();
    const std::vector<RankStatus>& ranks = record.status.ranks;
    if (has_ended(record.status.state) || record.status.attempt > 0 || record.status.queue ||
        (!ranks.empty() &&
         std::ranges::all_of(ranks, [](const RankStatus& rank) { return rank.pid.has_value(); }))) {
      return record;
    }
    if (submission.lacks_head) {
      finder.stop(record);
      throw Error(ErrorCode::system, "the hosts cannot reach each other, so the job was stopped",
                  "trun check tests their network; they need any TCP port");
    }
    failures = submission.is_stale ? failures + 1 : 0;
    if (failures == 3) {
      throw Error(ErrorCode::system, formatted("the hosts took job {}, but no longer answer", id),
                  formatted("it may be running; see trun status {}", id));
    }
  }
}

/// A queued job has no ranks yet, but takes every host unless something limits them.
bool needs_every_host(const JobSpec& spec, const JobStatus& status) {
  if (spec.restarts.min_hosts) return false;
  if (status.ranks.empty()) return !spec.request.ranks && spec.request.worlds.empty();
  std::set<std::string> used;
  for (const RankStatus& rank : status.ranks) used.insert(rank.host);
  return std::ranges::all_of(spec.host_list.hosts, [&](const Host& host) {
    return host.is_only_head || used.contains(host.name);
  });
}

void describe_submission(const JobSpec& spec, const Record& record) {
  const Submission& submission = record.submission.value();
  const std::optional<QueueStatus>& queue = record.status.queue;
  if (queue)
    print_note(
        formatted("queued at place {}: {}", queue->position, printable(queue->reason, 1000)));
  print_note(formatted("job {} {} with its head on {}; trun status shows it", record.id,
                       queue ? "waits" : "runs", submission.head));
  if (submission.hosts.size() > 2 && spec.restarts.most > 0 &&
      needs_every_host(spec, record.status)) {
    print_note(
        "no host is left as a spare, so the loss of one would end the job;\n"
        "a smaller -n or --min-hosts avoids that");
  }
  if (submission.hosts.size() != 2) return;
  print_note(
      formatted("with two hosts, the job cannot go on by itself if {} is lost; --head on a third "
                "machine avoids that",
                submission.head));
}

}  // namespace

int submit_command(Arguments arguments) {
  Flags flags(submit_usage,
              "Hands a job to the hosts, and prints its id. This machine may then sleep.\n"
              "It sends this folder and the active Python environment, and reads ./hosts.toml.",
              "trun submit --checkpoints out train.py");
  bool follow = false;
  bool is_pool = false;
  std::string head;
  flags.flag("-f,--follow", "Then show the logs; Ctrl-C leaves the job running", follow);
  flags.option("--head", "HOST", "The first head, listed or not (the first host)",
               [&](const auto& value) { head = value; });
  flags.flag("--pool", "The job is a pool, as with trun pool", is_pool);
  JobFlags job_flags(flags, JobFlags::Offer::all, ProjectFileOptions::Use::all);
  const TorchrunFlags torchrun(flags, job_flags);
  PoolFlags pool(flags);
  const std::vector<std::string> command = flags.parse_before_program(arguments);
  if (command.empty() ? is_pool || !job_flags.has_roles() : command.front().empty()) {
    throw UsageError(
        formatted("no program to run\nusage: {}\ntry: trun submit train.py", submit_usage));
  }
  if (!is_pool && (pool.tasks || pool.results))
    throw UsageError("--tasks and --results go with --pool");

  job_flags.submit(head);
  JobSpec spec = job_flags.make_spec(torchrun.command(command),
                                     is_pool ? JobFlags::AtHome::pool : JobFlags::AtHome::one_rank);
  LaunchOptions options = job_flags.launch_options(spec);
  torchrun.apply(command, spec, options);
  if (is_pool) pool.apply(spec, options);
  if (std::ranges::count(command, "--hosts") > 0)
    spec.notes.emplace_back("--hosts follows the program, so it is the program's");
  const auto task_files = pool.tasks ? read_task_files(*pool.tasks, pool.results) : std::nullopt;
  if (pool.tasks && !task_files) return 0;
  if (const int status = hand_over(spec, options, task_files); status != 0) return status;

  JobFinder finder({.dial = options.dial});
  Record record = await_start(finder, spec.id);
  const std::optional<Failure>& failure = record.status.failure;
  if (record.status.ranks.empty() && failure) {
    print_note(failure->reason);
    return record.status.exit_code.value_or(exit_status::host);
  }
  if (!options.quiet) describe_submission(spec, record);
  print(spec.id + "\n");
  if (!follow) return 0;
  print_logs(finder, record,
             {.choice = {options.console.shown_ranks}, .follow = true, .all_attempts = true});
  return record.status.exit_code.value_or(exit_status::host);
}

int add_command(Arguments arguments) {
  Flags flags("trun add JOB --hosts H",
              "Gives a submitted job new or rebooted hosts, as spares for its next restart.",
              "trun add last --hosts gpu5");
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  if (words.empty() || !job_flags.names_hosts()) {
    throw UsageError("name the job and the hosts, as in: trun add last --hosts gpu5");
  }
  JobFinder finder({.dial = job_flags.reach().dial});
  const Record record = finder.find(words.front());
  if (!record.submission || has_ended(record.status.state)) {
    throw UsageError(formatted("job {} {}; only a submitted job that still runs takes hosts",
                               record.id, record.submission ? "has ended" : "was not submitted"));
  }
  const JobSpec hosts = job_flags.make_spec({"trun"});
  LaunchOptions options = job_flags.launch_options(hosts);
  options.dial = dial_for(record, options.dial);
  return add_hosts(finder, record, hosts, options);
}

}  // namespace trun
