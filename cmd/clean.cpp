#include <map>
#include <variant>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "orchestrator/files/store_cleaning.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/launcher/host_query.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/protocol/agent/messages.hpp"

namespace trun {
namespace {

void clean_records(Duration older_than) {
  const auto [records, failures] = list_records();
  for (const std::string& failure : failures) print_note(failure + "; it is left alone");
  std::size_t removed = 0;
  for (const Record& record : records) {
    const bool is_old = duration_of_seconds(wall_time() - record.updated) >= older_than;
    if (is_old && has_ended(record.status.state) && remove_record(record.id)) ++removed;
  }
  print(formatted("Removed {} older than {}; {} left.\n", count_of(removed, "job record"),
                  format_duration(older_than), records.size() - removed));
}

void print_store(const std::string& machine, const StoreCleaned& cleaned) {
  if (cleaned.bytes + cleaned.files + cleaned.environments == 0 && cleaned.obstacle.empty()) return;
  print(formatted("{}: {}.\n", machine, describe(cleaned)));
}

/// The hosts are those of the job's record, unless they are named.
int clean_job(const JobFlags& job_flags, const std::string& reference) {
  const Record record = JobFinder(job_flags.reach()).find(reference);
  if (!has_ended(record.status.state)) {
    throw UsageError(
        formatted("job {} is still running; end it first: trun stop {}", record.id, record.id));
  }
  JobSpec spec = job_flags.make_spec({"trun"});
  spec.request.gpus_per_rank = 0;
  if (!job_flags.names_hosts()) {
    spec.host_list.hosts.clear();
    for (const JobFolder& place : places_of(record.status))
      spec.host_list.hosts.push_back(place.host);
    if (record.submission) spec.host_list.hosts = record.submission->hosts;
    if (spec.host_list.hosts.empty()) return 0;
  }
  for (const JobFolder& folder : record.status.folders) {
    // A job's own folder lies two levels below the data folder, wherever that was.
    if (!record.submission || !folder.path.ends_with("/" + record.submission->own_folder)) continue;
    for (Host& host : spec.host_list.hosts) {
      if (host.name == folder.host.name)
        host.variables["TRUN_DATA_DIR"] = parent_folder(parent_folder(folder.path));
    }
  }
  if (const auto& last = record.status.checkpoint) {
    for (const JobFolder& holder : last->holders) {
      for (Host& host : spec.host_list.hosts) {
        if (host.name == holder.host.name) host.variables["TRUN_DATA_DIR"] = holder.path;
      }
    }
  }
  HostQuery query(spec, job_flags.launch_options(spec), false);
  bool is_done = true;
  query.ask_all(CleanCache{.job = record.id,
                           .own_folder = record.submission ? record.submission->own_folder : ""},
                [&](HostIndex host, FromAgent& message) {
                  const auto* cleaned = std::get_if<CacheCleaned>(&message);
                  if (cleaned == nullptr) return false;
                  const StoreCleaned& store = cleaned->store;
                  is_done = is_done && store.obstacle.empty();
                  print(formatted(
                      "{}: {}.\n", spec.host_list.hosts[host].name,
                      store.obstacle.empty()
                          ? formatted("removed {} of job {}", format_bytes(store.bytes), record.id)
                          : describe(store)));
                  return true;
                });
  for (const auto& [host, reason] : query.failures()) {
    print_note(spec.host_list.hosts[host].name + ": " + reason.text());
  }
  return is_done && query.failures().empty() ? 0 : exit_status::host;
}

int clean_hosts(const JobFlags& job_flags, Duration older_than) {
  JobSpec spec = job_flags.make_spec({"trun"});
  spec.request.gpus_per_rank = 0;
  HostQuery query(spec, job_flags.launch_options(spec), false);
  std::map<HostIndex, CacheCleaned> results;
  query.ask_all(CleanCache{older_than}, [&](HostIndex host, FromAgent& message) {
    if (const auto* cleaned = std::get_if<CacheCleaned>(&message)) results[host] = *cleaned;
    return results.contains(host);
  });
  for (const auto& [host, cleaned] : results) {
    print(formatted("{}: removed {} of trun ({}).\n", spec.host_list.hosts[host].name,
                    count_of(cleaned.files, "old build"), format_bytes(cleaned.bytes)));
    print_store(spec.host_list.hosts[host].name, cleaned.store);
  }
  for (const auto& [host, reason] : query.failures())
    print_note(spec.host_list.hosts[host].name + ": " + reason.text());
  return query.failures().empty() ? 0 : exit_status::host;
}

}  // namespace

int clean_command(Arguments arguments) {
  Flags flags("trun clean [--older-than TIME] [--hosts H] [--job JOB]",
              "Removes the records and logs of old jobs, and stored files that nothing uses.\n"
              "With --hosts, it also frees their stores, old Python environments and old\n"
              "uploaded binaries. It touches no running job and no work folder.",
              "trun clean --older-than 30d --hosts hosts.toml");
  Duration older_than = std::chrono::days(7);
  flags.option("--older-than", "TIME", "Since a job's end, an upload or a last use (7d)",
               [&](const auto& value) { older_than = parse_duration(value); });
  std::optional<std::string> job;
  flags.option("--job", "JOB", "Instead, remove that job's folders and checkpoints",
               [&](const auto& value) { job = value; });
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  static_cast<void>(flags.parse(arguments, 0));
  if (job) return clean_job(job_flags, *job);
  const int status = job_flags.names_hosts() ? clean_hosts(job_flags, older_than) : 0;
  print_store("This machine", clean_store(current_environment(), older_than));
  clean_records(older_than);
  return status;
}

}  // namespace trun
