#include "orchestrator/client/submit.hpp"

#include <algorithm>
#include <csignal>

#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/head/state_record.hpp"
#include "orchestrator/launcher/host_query.hpp"
#include "orchestrator/launcher/record_keeping.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/copies.hpp"
#include "orchestrator/record/json.hpp"
#include "transport/connect/own_binary.hpp"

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

/// Prefers an address in the network through which the job's other hosts are reached.
std::string address_for_voter(const Facts& facts, const std::vector<std::string>& others) {
  if (!facts.listed_address.empty()) return facts.listed_address;
  const auto merit = [&](const InterfaceAddress& own) {
    const NetworkRule network =
        NetworkRule::parse(formatted("{}/{}", own.address, own.prefix_length));
    const bool is_shared = std::ranges::any_of(
        others, [&](const std::string& other) { return network.matches({.address = other}); });
    return std::tuple(is_shared, own.carries_ssh, own.interface != "lo");
  };
  return std::ranges::max(facts.addresses, {}, merit).address;
}

JobDescription ask_for_description(JobFinder& finder, const Record& record) {
  const auto answer = finder.ask_head(record, formatted("{}{}", control::invite, own_build_id()));
  if (!answer)
    throw Error(ErrorCode::system, formatted("job {} has no head that answers", record.id),
                "trun status " + record.id + " says more");
  if (*answer == control::refused || *answer == control::unknown_request) {
    throw UsageError(formatted("job {} was submitted by another build of trun", record.id),
                     "add hosts with that one");
  }
  return WireReader(*answer).read<JobDescription>();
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

int add_hosts(JobFinder& finder, const Record& record, const JobSpec& hosts,
              const LaunchOptions& options) {
  const JobDescription description = ask_for_description(finder, record);
  JobSpec spec = description.spec;
  spec.launch = Launch::handing_over;
  spec.host_list.hosts = hosts.host_list.hosts;
  std::vector<std::string> others;
  others.reserve(description.first_state.members.size());
  for (const Member& member : description.first_state.members)
    others.push_back(member.endpoint.address);
  HostQuery query(spec, options, false);

  std::map<HostIndex, Error> problems = query.failures();
  std::map<HostIndex, ToAgent> orders;
  std::map<HostIndex, Member> members;
  JobDescription for_voter = description;
  for_voter.first_state = {};
  for (HostIndex index{}; index < spec.host_list.hosts.size(); ++index) {
    const Host& host = spec.host_list.hosts[index];
    const std::optional<Facts>& facts = query.facts()[index];
    if (std::ranges::count(description.first_state.members, host.name,
                           [](const Member& each) { return each.host.name; }) > 0) {
      print_note(formatted("{} is already a host of job {}", host.name, record.id));
    } else if (facts && !facts->problems.empty()) {
      problems.emplace(index, facts->problems.front());
    } else if (facts) {
      const Member& member =
          members[index] = {WireReader(from_hex(random_hex(8)).value()).read<VoterId>(),
                            host,
                            {address_for_voter(*facts, others), facts->second_port}};
      orders[index] = StartVoter{encode(for_voter), member.id, member.endpoint.address,
                                 member.endpoint.port, facts->folder};
    }
  }
  query.ask(orders, [&](HostIndex host, FromAgent& message) {
    const auto* started = std::get_if<VoterStarted>(&message);
    if (started != nullptr && started->problem) problems.emplace(host, *started->problem);
    return started != nullptr;
  });
  problems.insert(query.failures().begin(), query.failures().end());
  for (const auto& [index, member] : members) {
    if (problems.contains(index)) continue;
    static_cast<void>(
        finder.ask_head(record, formatted("{}{}{}", control::add, own_build_id(), encode(member))));
    const auto has_joined = [&, id = member.id] {
      return std::ranges::count(ask_for_description(finder, record).first_state.voters, id) > 0;
    };
    const Instant deadline = Clock::now() + options.dial.connect_timeout;
    while (!has_joined() && Clock::now() < deadline) finder.pause(100ms);
    if (has_joined()) {
      print(formatted("{} is a spare of job {}.\n", member.host.name, record.id));
    } else {
      problems.emplace(index,
                       Error(ErrorCode::system,
                             formatted("the head cannot reach it at {}", member.endpoint.address),
                             "give it an address in hosts.toml"));
    }
  }
  for (const auto& [index, problem] : problems)
    print_note(spec.host_list.hosts[index].name + ": " + problem.text());
  return problems.empty() ? 0 : exit_status::host;
}

}  // namespace trun
