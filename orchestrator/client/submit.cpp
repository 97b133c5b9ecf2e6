#include "orchestrator/client/submit.hpp"

#include <csignal>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/head/state_record.hpp"
#include "orchestrator/launcher/record_keeping.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/copies.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

SharedState first_state(const JobSpec& spec, const action::HandOver& ready, Record record,
                        bool head_has_results) {
  SharedState state{.stamp = {1, 0}};
  for (const auto& each : ready.hosts) {
    const Host& host = spec.host_list.hosts[each.host];
    const VoterId id = state.members.size();
    state.members.push_back({id, host, each.endpoint});
    state.voters.push_back(id);
    if (host.name == spec.head) state.head = id;
  }
  if (spec.checkpoints) record.status.checkpoint_folder = spec.checkpoints->folder;
  if (head_has_results) record.status.folders = {ready.hosts[state.head].folder};
  state.progress = encode(Progress{job_file_text(record)});
  return state;
}

}  // namespace

int hand_over(const JobSpec& spec, LaunchOptions options, std::optional<TaskFiles> task_files) {
  JobDescription description{spec, std::move(task_files), {}, options.dial.connect_timeout};
  description.spec.host_list.hosts.clear();
  SharedState& state = description.first_state;
  options.make_voters = [&,
                         record = first_record_of(spec, options)](const action::HandOver& ready) {
    state =
        first_state(spec, ready, record, description.task_files && description.task_files->results);
    const std::string bytes = encode(description);
    std::vector<StartVoter> orders;
    orders.reserve(state.members.size());
    for (const Member& member : state.members) {
      orders.push_back({bytes, member.id, member.endpoint.address, member.endpoint.port,
                        ready.hosts[member.id].folder.path});
    }
    return orders;
  };
  // A launcher blocks the signals that it handles, and Ctrl-C must work again afterwards.
  sigset_t blocked{};
  ::pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  const int status = launch(spec, options).exit_status;
  ::pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  if (state.members.empty()) return status;
  // A voter that shares this machine's folder has written a newer record by now.
  if (!is_regular_file(RecordPaths(spec.id).submission_file()))
    store_record_files(spec.id, files_of(state, spec));
  if (status != 0)
    print_note(formatted("the job may have started all the same; see trun status {}", spec.id));
  return status;
}

}  // namespace trun
