#include "orchestrator/client/add_hosts.hpp"

#include <algorithm>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/head/messages.hpp"
#include "orchestrator/head/voter_address.hpp"
#include "orchestrator/job/setup_output.hpp"
#include "orchestrator/launcher/host_query.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/control_port.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

constexpr Duration join_poll_interval = 100ms;

Error missing_head(const Record& record) {
  return {ErrorCode::system, formatted("job {} has no head that answers", record.id),
          "trun status " + record.id + " says more"};
}

Invitation ask_for_invitation(JobFinder& finder, const Record& record) {
  const auto answer = finder.ask_head(record, formatted("{}{}", control::invite, own_build_id()));
  if (!answer) throw missing_head(record);
  if (*answer == control::refused || *answer == control::unknown_request) {
    throw UsageError(formatted("job {} was submitted by another build of trun", record.id),
                     "add hosts with that one");
  }
  return WireReader(*answer).read<Invitation>();
}

const Member* member_on(const Invitation& job, const Host& host) {
  const auto found =
      std::ranges::find_if(job.members, [&](const Member& each) { return each.is_on(host); });
  return found == job.members.end() ? nullptr : &*found;
}

JobSpec spec_on(const Invitation& job, std::vector<Host> hosts) {
  // A host that comes back keeps its settings in the job, and so must be prepared with them.
  for (Host& host : hosts) {
    const Member* earlier = member_on(job, host);
    if (earlier == nullptr) continue;
    host.name = earlier->host.name;
    host.workdir = earlier->host.workdir;
    host.variables = earlier->host.variables;
    host.is_only_head = earlier->host.is_only_head;
    if (host.address.empty()) host.address = earlier->host.address;
  }
  JobSpec spec = job.description.spec;
  spec.launch = Launch::handing_over;
  spec.host_list.hosts = std::move(hosts);
  spec.stage.holders = job.holders;
  return spec;
}

/// Takes the new hosts through the steps together. One that fails a step is left out of the rest.
class Addition {
 public:
  Addition(JobFinder& finder, const Record& record, const JobSpec& hosts,
           const LaunchOptions& options)
      : finder_(finder),
        record_(record),
        patience_(options.dial.connect_timeout),
        job_(ask_for_invitation(finder, record)),
        spec_(spec_on(job_, hosts.host_list.hosts)),
        query_(spec_, options, false) {}

  int run() {
    choose_newcomers();
    // Any voter may be elected head, and a head hands out the job's files.
    stage();
    start_voters();
    for (const auto& [index, member] : newcomers_) {
      if (!problems_.contains(index)) enrol(index, member);
    }
    for (const auto& [index, problem] : problems_) tell(index, problem.text());
    return problems_.empty() ? 0 : exit_status::host;
  }

 private:
  [[nodiscard]] const std::string& name_of(HostIndex index) const {
    return spec_.host_list.hosts[index].name;
  }

  void tell(HostIndex index, const std::string& text) const {
    print_note(name_of(index) + ": " + text);
  }

  void choose_newcomers() {
    problems_ = query_.failures();
    for (HostIndex index{}; index < spec_.host_list.hosts.size(); ++index) {
      const Host& host = spec_.host_list.hosts[index];
      const std::optional<Facts>& facts = query_.facts()[index];
      const Member* earlier = member_on(job_, host);
      if (earlier != nullptr && job_.answering.contains(earlier->id)) {
        print_note(formatted("{} is already a host of job {}", host.name, record_.id));
      } else if (const auto problem = facts ? problem_with(host, *facts) : std::nullopt) {
        problems_.emplace(index, *problem);
      } else if (facts) {
        for (const Error& note : facts->notes) tell(index, note.text());
        newcomers_[index] = make_member(host, *facts);
      }
    }
  }

  [[nodiscard]] std::optional<Error> problem_with(const Host& host, const Facts& facts) const {
    if (!facts.problems.empty()) return facts.problems.front();
    // Only ranks must use the job's network, and a listed address overrides it.
    if (!spec_.network || host.is_only_head || !facts.listed_address.empty()) return std::nullopt;
    const NetworkRule& network = *spec_.network;
    const auto matches = [&](const InterfaceAddress& each) { return network.matches(each); };
    if (std::ranges::any_of(facts.addresses, matches)) return std::nullopt;
    return network.mismatch(facts);
  }

  [[nodiscard]] Member make_member(const Host& host, const Facts& facts) const {
    const auto id = WireReader(from_hex(random_hex(8)).value()).read<VoterId>();
    const std::string address = facts.listed_address.empty()
                                    ? address_near(facts.addresses, job_.holders, spec_)
                                    : facts.listed_address;
    return {id, host, {address, facts.second_port}};
  }

  void stage() {
    std::map<HostIndex, ToAgent> orders;
    for (const auto& [index, member] : newcomers_) {
      tell(index, "getting the job's files from its other hosts");
      orders[index] = spec_.stage;
    }
    query_.ask(orders, [this](HostIndex host, FromAgent& message) {
      if (const auto* output = std::get_if<SetupOutput>(&message)) {
        for (const std::string& line : shown_setup_lines(name_of(host), output->lines))
          print_note(line);
      }
      const auto* staged = std::get_if<Staged>(&message);
      if (staged == nullptr) return false;
      if (staged->problem) problems_.emplace(host, *staged->problem);
      for (const std::string& note : staged->notes) tell(host, printable(note, 1000));
      return true;
    });
    note_lost_hosts();
  }

  void start_voters() {
    std::map<HostIndex, ToAgent> orders;
    for (const auto& [index, member] : newcomers_) {
      if (problems_.contains(index)) continue;
      orders[index] = StartVoter{encode(job_.description), member.id, member.endpoint.address,
                                 member.endpoint.port, query_.facts()[index].value().folder};
    }
    query_.ask(orders, [this](HostIndex host, FromAgent& message) {
      const auto* started = std::get_if<VoterStarted>(&message);
      if (started != nullptr && started->problem) problems_.emplace(host, *started->problem);
      return started != nullptr;
    });
    note_lost_hosts();
  }

  void note_lost_hosts() { problems_.insert(query_.failures().begin(), query_.failures().end()); }

  void enrol(HostIndex index, const Member& member) {
    const Instant deadline = Clock::now() + patience_;
    const auto keep_trying = [&](const auto& succeeds) {
      while (!succeeds()) {
        if (Clock::now() >= deadline) return false;
        finder_.pause(join_poll_interval);
      }
      return true;
    };
    if (!keep_trying([&] { return introduce(member); })) {
      problems_.emplace(index, missing_head(record_));
    } else if (!keep_trying([&] { return has_joined(member); })) {
      problems_.emplace(index,
                        Error(ErrorCode::system,
                              formatted("the head cannot reach it at {}", member.endpoint.address),
                              "give it an address in hosts.toml, and name that file with --hosts"));
    } else {
      print(formatted("{} is a spare of job {}.\n", member.host.name, record_.id));
      if (spec_.restarts.most == 0 && record_.status.state == State::running) {
        tell(index, "a spare runs ranks only after a restart, and this job has no --max-restarts");
      }
    }
  }

  /// Staging may have outlasted the session with the head, or the head itself.
  bool introduce(const Member& member) {
    const std::string request = formatted("{}{}{}", control::add, own_build_id(), encode(member));
    return finder_.ask_head(finder_.find(record_.id), request) == control::add;
  }

  bool has_joined(const Member& member) {
    // This machine's record must name the host, or it would lose the job with the older hosts.
    const Record known = finder_.find(record_.id);
    return std::ranges::count(known.submission.value().voters, member.host.name) > 0 &&
           std::ranges::count(ask_for_invitation(finder_, known).voters, member.id) > 0;
  }

  JobFinder& finder_;
  const Record& record_;
  Duration patience_;
  Invitation job_;
  JobSpec spec_;
  HostQuery query_;
  std::map<HostIndex, Member> newcomers_;
  std::map<HostIndex, Error> problems_;
};

}  // namespace

int add_hosts(JobFinder& finder, const Record& record, const JobSpec& hosts,
              const LaunchOptions& options) {
  return Addition(finder, record, hosts, options).run();
}

}  // namespace trun
