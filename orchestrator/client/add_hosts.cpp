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

std::string address_for_voter(const Facts& facts, const std::vector<UseSource>& others) {
  if (!facts.listed_address.empty()) return facts.listed_address;
  return address_near(facts.addresses, others);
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

JobSpec spec_on(const JobDescription& description, const JobSpec& hosts) {
  JobSpec spec = description.spec;
  spec.launch = Launch::handing_over;
  spec.host_list.hosts = hosts.host_list.hosts;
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
        description_(ask_for_description(finder, record)),
        members_(std::exchange(description_.first_state, {}).members),
        spec_(spec_on(description_, hosts)),
        query_(spec_, options, false) {}

  int run() {
    choose_newcomers();
    // Any voter may be elected head, and a head hands out the job's files.
    stage();
    start_voters();
    for (const auto& [index, member] : newcomers_) {
      if (!problems_.contains(index)) enrol(index, member);
    }
    for (const auto& [index, problem] : problems_)
      print_note(name_of(index) + ": " + problem.text());
    return problems_.empty() ? 0 : exit_status::host;
  }

 private:
  [[nodiscard]] const std::string& name_of(HostIndex index) const {
    return spec_.host_list.hosts[index].name;
  }

  void choose_newcomers() {
    problems_ = query_.failures();
    for (HostIndex index{}; index < spec_.host_list.hosts.size(); ++index) {
      const Host& host = spec_.host_list.hosts[index];
      const std::optional<Facts>& facts = query_.facts()[index];
      const auto has_its_name = [&](const Member& each) { return each.host.name == host.name; };
      if (std::ranges::any_of(members_, has_its_name)) {
        print_note(formatted("{} is already a host of job {}", host.name, record_.id));
      } else if (facts && !facts->problems.empty()) {
        problems_.emplace(index, facts->problems.front());
      } else if (facts) {
        newcomers_[index] = {WireReader(from_hex(random_hex(8)).value()).read<VoterId>(),
                             host,
                             {address_for_voter(*facts, spec_.stage.holders), facts->second_port}};
      }
    }
  }

  void stage() {
    std::map<HostIndex, ToAgent> orders;
    for (const auto& [index, member] : newcomers_) {
      print_note(formatted("{}: getting the job's files from its other hosts", name_of(index)));
      orders[index] = spec_.stage;
    }
    query_.ask(orders, [this](HostIndex host, FromAgent& message) {
      if (const auto* output = std::get_if<SetupOutput>(&message)) {
        for (const std::string& line : shown_setup_lines(name_of(host), output->lines))
          print_note(line);
      }
      const auto* staged = std::get_if<Staged>(&message);
      if (staged != nullptr && staged->problem) problems_.emplace(host, *staged->problem);
      return staged != nullptr;
    });
    note_lost_hosts();
  }

  void start_voters() {
    description_.spec.stage.holders.clear();  // As a head, the new voter sends the files itself.
    std::map<HostIndex, ToAgent> orders;
    for (const auto& [index, member] : newcomers_) {
      if (problems_.contains(index)) continue;
      orders[index] = StartVoter{encode(description_), member.id, member.endpoint.address,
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
    static_cast<void>(finder_.ask_head(
        record_, formatted("{}{}{}", control::add, own_build_id(), encode(member))));
    const auto has_joined = [&] {
      const SharedState state = ask_for_description(finder_, record_).first_state;
      if (std::ranges::count(state.voters, member.id) == 0) return false;
      // This machine's record must name the host, or it would lose the job with the older hosts.
      const Submission known = finder_.find(record_.id).submission.value();
      return std::ranges::count(known.voters, member.host.name) > 0;
    };
    const Instant deadline = Clock::now() + patience_;
    while (!has_joined() && Clock::now() < deadline) finder_.pause(join_poll_interval);
    if (has_joined()) {
      print(formatted("{} is a spare of job {}.\n", member.host.name, record_.id));
      return;
    }
    problems_.emplace(index,
                      Error(ErrorCode::system,
                            formatted("the head cannot reach it at {}", member.endpoint.address),
                            "give it an address in hosts.toml"));
  }

  JobFinder& finder_;
  const Record& record_;
  Duration patience_;
  JobDescription description_;
  std::vector<Member> members_;  ///< These are the job's hosts that answer.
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
