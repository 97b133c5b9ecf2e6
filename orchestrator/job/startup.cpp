#include "orchestrator/job/startup.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "orchestrator/job/hosts_left_out.hpp"
#include "orchestrator/plan/planner.hpp"

namespace trun {
namespace {

// A host that the last plan lacked too holds up the next no longer than this. If it answers later,
// the restart after that takes it back.
constexpr Duration absentee_wait = 3s;

/// This lists equal texts with their hosts, in the order of the host list.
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
int urgency(const Error& problem) {
  return problem.exit_status() == exit_status::host ? INT32_MAX : problem.exit_status();
}

std::string advice_on_resuming(const JobSpec& spec, const History& history) {
  if (!spec.checkpoints || history.attempt == 0) return "";
  return formatted(
      "\nto go on from the last checkpoint, submit again with --resume {}, and "
      "--exclude a host that is still down",
      spec.id);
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
  if (spec.launch == Launch::handing_over || history_.is_queued) ask_spares();
  for (const HostIndex host : wanted_) ask(host);
}

void Startup::ask(HostIndex host) {
  if (asked_.contains(host)) return;
  asked_.insert(host);
  if (history_.unable.contains(host)) {
    absent_.emplace(host, history_.unable.at(host));
    return;
  }
  awaited_.insert(host);
  to_ask_.push_back(host);
}

void Startup::ask_spares() {
  if (asked_.size() == facts_.size()) return;
  for (HostIndex host{}; host < facts_.size(); ++host) ask(host);
}

bool Startup::may_lack_hosts() const {
  // Only a fixed number of ranks can leave a host over as a spare.
  const bool may_use_spare =
      (spec_.restarts.most > 0 || spec_.launch != Launch::here || spec_.waits()) &&
      spec_.request.ranks;
  return history_.attempt > 0 || spec_.restarts.min_hosts || may_use_spare;
}

Survey Startup::survey_for(HostIndex index) const {
  Survey survey = survey_of(spec_, index);
  survey.round = history_.round;
  survey.is_restart = history_.attempt > 0;
  return survey;
}

void Startup::receive(HostIndex host, FromAgent message, Instant now, Actions& actions) {
  if (std::holds_alternative<Facts>(message) || std::holds_alternative<Staged>(message)) {
    activities_.erase(host);
  }
  std::visit(Overloaded{
                 [&](const Busy& busy) { activities_[host] = printable(busy.activity, 400); },
                 [&](Facts& facts) { receive(host, std::move(facts)); },
                 [&](const ProbeResult& result) {
                   // Before the plan, it is a late one of the round before.
                   if (stage_ == Step::preparing && planned_.contains(host))
                     addresses_.value().record(host, result, now);
                 },
                 [&](const NeedsSource& need) { receive(host, need); },
                 [&](const ClaimsHeld& answer) { receive(host, answer); },
                 [&](const SetupOutput& output) { show_setup_output(host, output.lines, actions); },
                 [&](const Staged& staged) { receive(host, staged); },
                 [](const auto&) { throw ProtocolError("a message that belongs after the start"); },
             },
             message);
}

void Startup::receive(HostIndex host, Facts facts) {
  // A host that was given up for this plan may answer late. The next plan may use it.
  if (facts.round != history_.round || stage_ != Step::surveying || !awaited_.contains(host))
    return;
  awaited_.erase(host);
  const auto unfit = std::ranges::find_if(facts.problems, [this](const Error& problem) {
    return history_.attempt > 0 || problem.exit_status() == exit_status::host;
  });
  if (may_lack_hosts() && unfit != facts.problems.end()) {
    host_failed(host, unfit->text());
    return;
  }
  const bool has_unfit_gpu =
      std::ranges::any_of(facts.gpus, [](const Gpu& gpu) { return !gpu.unfit.empty(); });
  if (wanted_.contains(host) && (has_unfit_gpu || describe_lack(spec_.host_list.hosts, host, facts,
                                                                spec_.request, history_.usual))) {
    lacks_gpus_ = true;
  }
  const auto is_others = [this](const HeldClaim& each) { return each.job != spec_.id; };
  if (spec_.waits() && (std::ranges::any_of(facts.use.claims, is_others) ||
                        !facts.use.programs.empty() || !facts.use.waiters.empty())) {
    lacks_gpus_ = true;
  }
  facts_[host] = std::move(facts);
  wanted_present_ += wanted_.count(host);
}

void Startup::host_failed(HostIndex host, const std::string& reason) {
  if (!asked_.contains(host) || (stage_ != Step::surveying && !planned_.contains(host))) return;
  awaited_.erase(host);
  claims_awaited_.erase(host);
  if (facts_[host]) wanted_present_ -= wanted_.count(host);
  facts_[host].reset();
  absent_.emplace(host, Error(ErrorCode::system, reason));
  plan_broken_ = stage_ != Step::surveying;
}

bool Startup::survey_is_over(Instant now) {
  if (spec_.launch == Launch::handing_over || history_.is_queued) return awaited_.empty();
  if (lacks_gpus_) ask_spares();
  if (wanted_present_ == wanted_.size() && !lacks_gpus_) return true;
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
    check_torch();
    if (spec_.launch == Launch::handing_over && !planned_.empty()) widen_plan();
    const bool goes_on = problems_.empty() && plan_error_.empty() && !spec_.dry_run && !is_refused_;
    stage_ = goes_on ? Step::preparing : Step::done;
    if (goes_on) {
      claim(actions);
      prepare(actions);
    } else if (!blockage()) {
      say_notes(actions);
    }
  }
  if (stage_ == Step::preparing) answer_for_sources(now, actions);
  if (stage_ != Step::preparing || !awaited_.empty() || !claims_awaited_.empty()) return;
  if (!plan_broken_ && !addresses_.value().settled(now)) return;
  stage_ = Step::done;
  if (plan_broken_) {
    problems_.insert(absent_.begin(), absent_.end());
    return;
  }
  for (auto& [host, problem] : addresses_->problems()) problems_.emplace(host, std::move(problem));
  if (!is_refused()) say_notes(actions);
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
  // Where GPUs set the limit, every host is asked, though the job may not need them all.
  const PlanRequest& request = spec_.request;
  const bool gpus_decide =
      request.ranks && (request.gpus_per_rank.value_or(0) > 0 || !request.worlds.empty() ||
                        count_usable_gpus(hosts, facts_, request) >= *request.ranks);
  if (present >= spec_.restarts.min_hosts.value_or(gpus_decide ? 1 : wanted_.size())) {
    Plan plan = make_plan(hosts, facts_, spec_.request);
    if (spec_.restarts.min_hosts || !history_.usual ||
        plan.world_size() == history_.usual->world_size())
      return plan;
  }
  if (spec_.launch != Launch::here) {
    throw UsageError("no listed host can stand in; --min-hosts lets a job go on with fewer" +
                     advice_on_resuming(spec_, history_));
  }
  throw UsageError(
      "no listed host can stand in; --min-hosts lets a job go on with fewer, and a long "
      "--connect-timeout waits for a reboot");
}

void Startup::make_the_plan() {
  std::set<HostIndex> concerned = asked_;
  try {
    std::optional<Plan> plan = choose_plan();
    if (plan) plan = fit_around_others(std::move(*plan));
    if (plan) {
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
  if (is_refused_) {
    // What would keep the job from starting is said now, and not after the wait.
    concerned.clear();
    for (const Node& node : ideal_.value().nodes) concerned.insert(node.host);
  } else if (planned_.empty()) {
    problems_.insert(absent_.begin(), absent_.end());
  }
  for (const HostIndex host : concerned) {
    const std::optional<Facts>& facts = facts_[host];
    if (!facts) continue;
    for (const Error& note : facts->notes) notes_.emplace(host, note.text());
    note_gpus(host, *facts);
    for (const Error& problem : facts->problems) {
      // A dry run is for the plan, which a program that is not there yet does not change.
      if (spec_.dry_run && problem.exit_status() != exit_status::host) {
        notes_.emplace(host, problem.text());
      } else {
        problems_.emplace(host, problem);
      }
    }
  }
}

void Startup::note_gpus(HostIndex host, const Facts& facts) {
  const auto node = std::ranges::find(plan_.nodes, host, &Node::host);
  for (const Gpu& gpu : facts.gpus) {
    if (!gpu.unfit.empty()) {
      notes_.emplace(host,
                     formatted("GPU {} is unfit, and gets no rank: {}", gpu.index, gpu.unfit));
    }
    // The warnings are about what seldom changes, so a restart does not repeat them.
    const bool is_used = node != plan_.nodes.end() &&
                         std::ranges::count(node->gpus, gpu.index, &VisibleGpu::index) > 0;
    if (!is_used || history_.attempt > 0) continue;
    for (const std::string& warning : gpu.warnings)
      notes_.emplace(host, formatted("GPU {} {}", gpu.index, warning));
  }
  if (plan_error_.empty() || !history_.usual) return;
  if (auto lack =
          describe_lack(spec_.host_list.hosts, host, facts, spec_.request, history_.usual)) {
    notes_.emplace(host, std::move(*lack));
  }
}

void Startup::say_notes(Actions& actions) const {
  for (const auto& [text, hosts] :
       group_by_text(absent_, [](const Error& each) { return each.text(); })) {
    if (!problems_.empty()) break;
    actions.emplace_back(action::Say{
        Tone::warning,
        formatted("going on without {}: {}", names_of(hosts), printable(first_line(text), 400))});
  }
  if (problems_.empty() && plan_error_.empty()) say_hosts_left_out(actions);
  for (const std::string& note : plan_.notes) {
    if (!history_.usual || plan_.notes != history_.usual->notes)
      actions.emplace_back(action::Say{Tone::note, note});
  }
  for (const auto& [text, hosts] : group_by_text(notes_, std::identity())) {
    actions.emplace_back(action::Say{Tone::note, formatted("{}: {}", names_of(hosts), text)});
  }
}

void Startup::say_hosts_left_out(Actions& actions) const {
  const std::vector<Host>& hosts = spec_.host_list.hosts;
  std::map<HostIndex, std::string> lacking;
  std::set<HostIndex> explained;
  for (HostIndex host{}; host < hosts.size(); ++host) {
    if (hosts[host].is_only_head) explained.insert(host);
    if (planned_.contains(host) || hosts[host].is_only_head) continue;
    const auto lack = facts_[host]
                          ? describe_lack(hosts, host, *facts_[host], spec_.request, history_.usual)
                          : std::nullopt;
    if (lack) lacking[host] = *lack;
    if (lack || absent_.contains(host)) explained.insert(host);
  }
  for (const auto& [text, group] : group_by_text(lacking, std::identity())) {
    actions.emplace_back(
        action::Say{Tone::warning, formatted("going on without {}: {}", names_of(group), text)});
  }
  if (history_.attempt > 0) return;
  for (std::string& note : describe_unused_hosts(spec_, plan_, std::move(explained))) {
    actions.emplace_back(action::Say{Tone::note, std::move(note)});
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
  if (is_refused_) ++next.conflicts;
  if (!next.usual && absent_.empty() && !is_refused_ && !planned_.empty()) next.usual = plan_;
  // A job that has moved to free hosts is to stay there.
  if (spec_.waits() && !is_refused_ && next.usual && next.usual->world_size() == plan_.world_size())
    next.usual = plan_;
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
  const Groups groups = group_by_text(problems_, [](const Error& each) { return each.text(); });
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
      .kind = worst.exit_status() == exit_status::host ? FailureKind::host : FailureKind::usage,
      .exit_code = worst.exit_status(),
      .reason = report,
      .host = spec_.host_list.hosts[host].name};
}

std::string Startup::describe_wait() const {
  const auto activity_of = [this](HostIndex host) {
    return activities_.contains(host) ? std::string_view(activities_.at(host)) : "";
  };
  // The hosts that are at the same point as the first stand for all.
  const std::string_view activity = awaited_.empty() ? "" : activity_of(*awaited_.begin());
  std::vector<std::string> awaited;
  for (const HostIndex host : awaited_) {
    if (activity_of(host) == activity) awaited.push_back(spec_.host_list.hosts[host].name);
  }
  const std::string names = list_some(awaited, 4);
  if (!activity.empty()) {
    return formatted("waiting for {}, which {} {}", names, awaited.size() == 1 ? "is" : "are",
                     activity);
  }
  if (stage_ == Step::surveying) return "connecting to " + names;
  if (awaited_.empty() && !claims_awaited_.empty()) return "claiming GPUs";
  return awaited_.empty() ? "testing the network between the hosts" : "copying files to " + names;
}

}  // namespace trun
