#include <map>
#include <variant>

#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/print.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/launcher/visit.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/agent_messages.hpp"
#include "transport/clock.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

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

int clean_hosts(const JobFlags& job_flags, Duration older_than) {
  JobSpec spec = job_flags.make_spec({"trun"});
  spec.request.gpus_per_rank = 0;
  Visit visit(spec, job_flags.launch_options(spec).dial, false);
  std::map<HostIndex, Swept> results;
  visit.ask_all(Sweep{older_than}, [&](HostIndex host, FromAgent& message) {
    if (const auto* swept = std::get_if<Swept>(&message)) results[host] = *swept;
    return results.contains(host);
  });
  for (const auto& [host, swept] : results) {
    print(formatted("{}: removed {} of trun ({}).\n", spec.host_list.hosts[host].name,
                    count_of(swept.files, "old build"), format_bytes(swept.bytes)));
  }
  for (const auto& [host, reason] : visit.failures())
    print_note(spec.host_list.hosts[host].name + ": " + reason);
  return visit.failures().empty() ? 0 : exit_status::host;
}

}  // namespace

int clean_command(Arguments arguments) {
  Flags flags("trun clean [--older-than TIME] [--hosts H]",
              "Removes the records and logs of old jobs, and with --hosts old uploaded binaries.\n"
              "It touches no running job and no work folder.");
  Duration older_than = std::chrono::days(7);
  flags.option("--older-than", "TIME", "Since a job's end, or an upload (7d)",
               [&](const auto& value) { older_than = parse_duration(value); });
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes to it.
  JobFlags job_flags(flags, JobFlags::Offer::connections);
  static_cast<void>(flags.parse(arguments, 0));
  const int status = job_flags.names_hosts() ? clean_hosts(job_flags, older_than) : 0;
  clean_records(older_than);
  return status;
}

}  // namespace trun
