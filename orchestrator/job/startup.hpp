#pragma once

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"

namespace trun {

/// All that comes before the first rank: ask the hosts, plan, prove addresses, copy files.
/// Each stage runs to its end on every host, so that one report holds all that is wrong.
class Startup {
 public:
  /// `spec` must outlive this. Throws UsageError for a request that cannot be met on any answer.
  explicit Startup(const JobSpec& spec);

  [[nodiscard]] const std::vector<HostIndex>& hosts_asked() const { return asked_; }
  [[nodiscard]] Survey survey_for(HostIndex index) const;

  // Each throws ProtocolError for a message out of turn.
  void receive(HostIndex host, Facts facts);
  void receive(HostIndex host, const ProbeResult& result, Instant now);
  void receive(HostIndex host, const FilesWanted& wanted, Actions& actions);
  void receive(HostIndex host, const Staged& staged);
  void host_failed(HostIndex host, const std::string& reason);

  /// Moves on as far as the answers so far allow.
  void advance(Instant now, Actions& actions);

  [[nodiscard]] bool done() const { return stage_ == Step::done; }
  /// Once done: the report, or nothing if the ranks can start.
  [[nodiscard]] std::optional<Failure> failure() const;
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] std::vector<std::pair<HostIndex, Start>> start_messages() const;
  /// What is taking the time, for a note or a timeout.
  [[nodiscard]] std::string describe_wait() const;

 private:
  enum class Step : std::uint8_t { surveying, preparing, done };

  [[nodiscard]] Variables user_variables(HostIndex index) const;
  [[nodiscard]] std::string names_of(const std::vector<HostIndex>& hosts) const;
  void make_the_plan();
  void prepare(Actions& actions);
  void say_notes(Actions& actions) const;

  const JobSpec& spec_;
  Step stage_ = Step::surveying;
  std::vector<HostIndex> asked_;
  std::set<HostIndex> awaited_;
  HostFacts facts_;
  Plan plan_;
  std::optional<AddressChoice> addresses_;
  std::multimap<HostIndex, Problem> problems_;
  std::string plan_error_;
  std::multimap<HostIndex, std::string> notes_;
  bool host_lost_ = false;
};

}  // namespace trun
