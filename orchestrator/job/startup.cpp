#include "orchestrator/job/startup.hpp"

#include <algorithm>
#include <utility>

#include "orchestrator/plan/environment.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// Output in flight to the launcher, for each stream: shared out among the hosts, within bounds.
constexpr std::size_t credit_bytes_in_all = std::size_t{16} << 20;
constexpr std::size_t credit_bytes_min = std::size_t{64} << 10;
constexpr std::size_t credit_bytes_max = std::size_t{2} << 20;

// A host that the last plan lacked too holds up the next no longer than this. If it answers later,
// the restart after that takes it back.
constexpr Duration absentee_wait = 3s;

/// Equal texts with their hosts, in the order of the host list.
using Groups = std::vector<std::pair<std::string, std::vector<HostIndex>>>;

Groups group_by_text(const auto& entries, const auto& text_of) {
  Groups groups;
  std::map<std::string, std::size_t> places;
  for (const auto& [host, entry] : entries) {
    const auto [place, is_new] = places.try_emplace(text_of(entry), groups.size());
    if (is_new) groups.emplace_back(text_of(entry), std::vector<HostIndex>{});
    groups[place->second].second.push_back(host);
  }
  return groups;
}

/// Where causes differ, the exit status is that of the one to be mended first.
int urgency(const Problem& problem) {
  return problem.exit_status == exit_status::host ? INT32_MAX : problem.exit_status;
}

}  // namespace

Startup::Startup(const JobSpec& spec, History history, Instant now)
    : spec_(spec), history_(std::move(history)), began_(now), facts_(spec.host_list.hosts.size()) {
  if (history_.usual) {
    for (const Node& node : history_.usual->nodes) wanted_.insert(node.host);
  } else {
    const std::vector<HostIndex> hosts = hosts_to_ask(spec.host_list.hosts, spec.request);
    wanted_.insert(hosts.begin(), hosts.end());
  }
  for (const HostIndex host : wanted_) ask(host);
}

void Startup::ask(HostIndex host) {
  if (!asked_.insert(host).second) return;
  awaited_.insert(host);
  to_ask_.push_back(host);
}

void Startup::ask_spares() {
  if (asked_.size() == facts_.size()) return;
  for (HostIndex host = 0; host < facts_.size(); ++host) ask(host);
}

bool Startup::may_lack_hosts() const { return history_.attempt > 0 || spec_.restarts.min_hosts; }

Survey Startup::survey_for(HostIndex index) const {
  Survey survey = survey_of(spec_, index);
  survey.round = history_.round;
  survey.is_restart = history_.attempt > 0;
  return survey;
}

void Startup::receive(HostIndex host, FromAgent message, Instant now, Actions& actions) {
  std::visit(Overloaded{
                 [&](Facts& facts) { receive(host, std::move(facts)); },
                 [&](const ProbeResult& result) {
                   // Before the plan, it is a late one of the round before.
                   if (stage_ == Step::preparing && planned_.contains(host))
                     addresses_.value().record(host, result, now);
                 },
                 [&](const FilesWanted& wanted) { receive(host, wanted, actions); },
                 [&](const Staged& staged) { receive(host, staged); },
                 [](const auto&) { throw ProtocolError("a message that belongs after the start"); },
             },
             message);
}

void Startup::receive(HostIndex host, Facts facts) {
  if (facts.round != history_.round || stage_ != Step::surveying || awaited_.erase(host) == 0) {
    return;  // From a host that was given up for this plan; the next may use it.
  }
  const auto unfit = std::ranges::find_if(facts.problems, [this](const Problem& problem) {
    return history_.attempt > 0 || problem.exit_status == exit_status::host;
  });
  if (may_lack_hosts() && unfit != facts.problems.end()) {
    host_failed(host, unfit->text);
    return;
  }
  facts_[host] = std::move(facts);
  wanted_present_ += wanted_.count(host);
}

void Startup::receive(HostIndex host, const FilesWanted& wanted, Actions& actions) {
  if (stage_ != Step::preparing || !awaited_.contains(host) ||
      std::ranges::any_of(wanted.files, [&](auto file) { return file >= spec_.staged.size(); })) {
    throw ProtocolError("a request for files that were not offered");
  }
  actions.emplace_back(action::SendFiles{host, wanted.files});
}

void Startup::receive(HostIndex host, const Staged& staged) {
  if (stage_ != Step::preparing || awaited_.erase(host) == 0) {
    throw ProtocolError("files that were not offered");
  }
  if (staged.problem) {
    problems_.emplace(host, *staged.problem);
    return;
  }
  if (!staged.set_aside.empty()) {
    notes_.emplace(host, formatted("files had changed there, and are kept as {}",
                                   printable(list_some(staged.set_aside), 1000)));
  }
  if (spec_.project.sync) {
    const std::string changes =
        staged.copied + staged.removed == 0
            ? "unchanged"
            : formatted("{} copied, {} removed", count_of(staged.copied, "file"), staged.removed);
    notes_.emplace(host, formatted("synced to {} ({})", printable(staged.folder, 1000), changes));
    return;
  }
  std::vector<std::string> paths;
  paths.reserve(spec_.project.files.size());
  for (const ProjectFile& file : spec_.project.files) paths.push_back(printable(file.path));
  notes_.emplace(host, formatted("{} {} {} {}", staged.copied > 0 ? "copied" : "using the copy of",
                                 join(paths, " and "), staged.copied > 0 ? "to" : "in",
                                 printable(staged.folder)));
}

void Startup::host_failed(HostIndex host, const std::string& reason) {
  if (!asked_.contains(host) || (stage_ != Step::surveying && !planned_.contains(host))) return;
  awaited_.erase(host);
  if (facts_[host]) wanted_present_ -= wanted_.count(host);
  facts_[host].reset();
  absent_.emplace(host, Problem{.text = reason});
  plan_broken_ = stage_ != Step::surveying;
}

bool Startup::survey_is_over(Instant now) {
  if (wanted_present_ == wanted_.size()) return true;
  if (may_lack_hosts() && (!absent_.empty() || !history_.absent.empty())) ask_spares();
  const auto was_absent = [this](HostIndex host) { return history_.absent.contains(host); };
  if (awaited_.empty()) return true;
  if (now - began_ < absentee_wait || !std::ranges::all_of(awaited_, was_absent)) return false;
  while (!awaited_.empty()) host_failed(*awaited_.begin(), "it still does not answer");
  return true;
}

void Startup::advance(Instant now, Actions& actions) {
  if (stage_ == Step::surveying && survey_is_over(now)) {
    awaited_.clear();
    make_the_plan();
    const bool goes_on = problems_.empty() && plan_error_.empty() && !spec_.dry_run;
    stage_ = goes_on ? Step::preparing : Step::done;
    goes_on ? prepare(actions) : say_notes(actions);
  }
  if (stage_ != Step::preparing || !awaited_.empty()) return;
  if (!plan_broken_ && !addresses_.value().settled(now)) return;
  stage_ = Step::done;
  if (plan_broken_) {
    problems_.insert(absent_.begin(), absent_.end());
    return;
  }
  for (auto& [host, problem] : addresses_->problems()) problems_.emplace(host, std::move(problem));
  say_notes(actions);
}

std::optional<Plan> Startup::choose_plan() {
  const std::vector<Host>& hosts = spec_.host_list.hosts;
  const bool complete = wanted_present_ == wanted_.size();
  if (!complete && !may_lack_hosts()) return std::nullopt;
  if (history_.usual) {
    if (auto plan = repeat_plan(hosts, facts_, spec_.request, *history_.usual)) return plan;
  } else if (complete) {
    return make_plan(hosts, facts_, spec_.request);
  }
  const auto present =
      static_cast<std::size_t>(std::ranges::count_if(facts_, &std::optional<Facts>::has_value));
  if (const auto least = spec_.restarts.min_hosts; least && present < *least) {
    throw UsageError(
        formatted("that leaves {}, and --min-hosts is {}", count_of(present, "host"), *least));
  }
  if (present >= spec_.restarts.min_hosts.value_or(wanted_.size())) {
    Plan plan = make_plan(hosts, facts_, spec_.request);
    if (spec_.restarts.min_hosts || plan.world_size() == history_.usual.value().world_size())
      return plan;
  }
  throw UsageError(
      "no listed host can stand in; --min-hosts lets a job go on with fewer, and a long "
      "--connect-timeout waits for a reboot");
}

void Startup::make_the_plan() {
  std::set<HostIndex> concerned = asked_;
  try {
    if (auto plan = choose_plan()) {
      plan_ = std::move(*plan);
      for (const Node& node : plan_.nodes) planned_.insert(node.host);
      concerned = planned_;
      // A job that has shrunk is not failed for a rank that it no longer has.
      for (const auto& [flag, rank] : spec_.ranks_named) {
        if (rank < plan_.world_size() || history_.attempt > 0) continue;
        plan_error_ = formatted("{} names rank {}, but the job's ranks are 0 to {}", flag, rank,
                                plan_.world_size() - 1);
      }
    }
  } catch (const UsageError& error) {
    plan_error_ = error.what();
  }
  if (planned_.empty()) problems_.insert(absent_.begin(), absent_.end());
  for (const HostIndex host : concerned) {
    const std::optional<Facts>& facts = facts_[host];
    if (!facts) continue;
    for (const std::string& note : facts->notes) notes_.emplace(host, note);
    for (const Problem& problem : facts->problems) {
      // A dry run is for the plan, which a program that is not there yet does not change.
      if (spec_.dry_run && problem.exit_status != exit_status::host) {
        notes_.emplace(host, problem.text);
      } else {
        problems_.emplace(host, problem);
      }
    }
  }
}

void Startup::prepare(Actions& actions) {
  addresses_.emplace(plan_, facts_, spec_.network);
  for (auto& [host, probe] : addresses_->probes()) {
    actions.emplace_back(action::Send{{host}, std::move(probe)});
  }
  for (const Node& node : plan_.nodes) {
    if (facts_[node.host].value().needs_copy) awaited_.insert(node.host);
  }
  actions.emplace_back(action::Send{{awaited_.begin(), awaited_.end()}, Stage{spec_.staged}});
}

void Startup::say_notes(Actions& actions) const {
  for (const auto& [text, hosts] :
       group_by_text(absent_, [](const Problem& each) { return each.text; })) {
    if (!problems_.empty()) break;
    actions.emplace_back(action::Say{
        Tone::warning,
        formatted("going on without {}: {}", names_of(hosts), printable(first_line(text), 400))});
  }
  for (const std::string& note : plan_.notes) actions.emplace_back(action::Say{Tone::note, note});
  for (const auto& [text, hosts] : group_by_text(notes_, std::identity())) {
    actions.emplace_back(action::Say{Tone::note, formatted("{}: {}", names_of(hosts), text)});
  }
}

std::string Startup::names_of(const std::vector<HostIndex>& hosts) const {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const HostIndex host : hosts) names.push_back(spec_.host_list.hosts[host].name);
  // Every host with a problem is named; a mere note need not list them all.
  return problems_.empty() ? list_some(names) : join(names, ", ");
}

History Startup::history() const {
  History next = history_;
  ++next.round;
  if (!next.usual && absent_.empty()) next.usual = plan_;
  for (const HostIndex host : planned_) next.absent.erase(host);
  for (const auto& [host, problem] : absent_) next.absent.insert(host);
  if (absent_.empty()) next.absent.clear();
  return next;
}

std::optional<Failure> Startup::failure() const {
  if (problems_.empty()) {
    if (plan_error_.empty()) return std::nullopt;
    return Failure{FailureKind::usage, exit_status::usage, plan_error_};
  }
  const Groups groups = group_by_text(problems_, [](const Problem& each) { return each.text; });
  std::string report = "no rank was started:";
  for (const auto& [text, hosts] : groups) {
    std::string lead = formatted("\n  {}: ", names_of(hosts));
    for (const std::string_view line : split(text, '\n')) {
      report += std::exchange(lead, "\n    ") + printable(line, 1000);
    }
  }
  if (!plan_error_.empty()) report += "\n" + plan_error_;
  const auto& [host, worst] = *std::ranges::max_element(
      problems_, {}, [](const auto& entry) { return urgency(entry.second); });
  return Failure{
      .kind = worst.exit_status == exit_status::host ? FailureKind::host : FailureKind::usage,
      .exit_code = worst.exit_status,
      .reason = report,
      .host = spec_.host_list.hosts[host].name};
}

std::uint16_t Startup::master_port() const {
  const HostIndex host = plan_.nodes.front().host;
  const auto chosen = parse_unsigned(user_variables(spec_, host)["MASTER_PORT"]);
  return chosen > 0U && chosen <= UINT16_MAX ? static_cast<std::uint16_t>(*chosen)
                                             : facts_[host].value().free_port;
}

std::optional<StoreOrder> Startup::store_order(const InterfaceAddress& master) const {
  const HostIndex host = plan_.nodes.front().host;
  Variables chosen = user_variables(spec_, host);
  if (!spec_.serves_store || plan_.is_pool || chosen["TORCHELASTIC_USE_AGENT_STORE"] == "False")
    return std::nullopt;
  // Scripts often put "localhost" in MASTER_ADDR. One from the user, or behind NAT, may be any.
  const bool any = chosen.contains("MASTER_ADDR") || master.interface.empty();
  StoreOrder order{.port = master_port()};
  for (const InterfaceAddress& each : facts_[host].value().addresses) {
    if (any || each.address == master.address || each.interface == "lo")
      order.listen_on.push_back(each.address);
  }
  for (const Node& node : plan_.nodes) {
    const Facts& facts = facts_[node.host].value();
    for (const InterfaceAddress& each : facts.addresses) order.admitted.push_back(each.address);
    if (!facts.listed_address.empty()) order.admitted.push_back(facts.listed_address);
  }
  return order;
}

std::vector<std::pair<HostIndex, Start>> Startup::start_messages() const {
  const std::vector<InterfaceAddress> addresses = addresses_.value().addresses();
  const Facts& first = facts_[plan_.nodes.front().host].value();
  const std::optional<StoreOrder> store = store_order(addresses.front());
  const Attempt attempt{.job_id = spec_.id,
                        .number = history_.attempt,
                        .max_restarts = spec_.restarts.most,
                        .master_address = addresses.front().address,
                        .master_port = master_port(),
                        .second_port = first.second_port,
                        .serves_store = store.has_value()};
  const std::string mapping = process_mapping(plan_);
  std::vector<std::pair<HostIndex, Start>> messages;
  for (std::size_t at = 0; at < plan_.nodes.size(); ++at) {
    const Node& node = plan_.nodes[at];
    Start start = start_message(plan_, node, facts_[node.host].value(), addresses[at], attempt);
    // A firewall may leave the user no choice but to name the first two.
    const Variables chosen = user_variables(spec_, node.host);
    for (const char* name : {"MASTER_ADDR", "MASTER_PORT", "ROLE_NAME", "TORCHELASTIC_RUN_ID"}) {
      if (chosen.contains(name)) start.variables.erase(name);
    }
    if (at == 0) start.store = store;
    start.process_mapping = mapping;
    start.binding = spec_.binding;
    start.stdin_rank = spec_.stdin_rank;
    start.terminal = spec_.terminal;
    start.terminal_for_rank_0 = spec_.terminal_for_rank_0;
    start.output_credit = static_cast<std::uint32_t>(
        std::clamp(credit_bytes_in_all / plan_.nodes.size(), credit_bytes_min, credit_bytes_max));
    messages.emplace_back(node.host, std::move(start));
  }
  return messages;
}

std::string Startup::describe_wait() const {
  std::vector<std::string> awaited;
  awaited.reserve(awaited_.size());
  for (const HostIndex host : awaited_) awaited.push_back(spec_.host_list.hosts[host].name);
  const std::string names = list_some(awaited, 4);
  if (stage_ == Step::surveying) return "connecting to " + names;
  return awaited_.empty() ? "testing the network between the hosts" : "copying files to " + names;
}

}  // namespace trun
