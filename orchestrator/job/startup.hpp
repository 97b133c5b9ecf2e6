#pragma once

#include <utility>

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"

namespace trun {

/// What earlier plans mean for the next.
struct History {
  std::uint32_t attempt = 0;
  std::uint32_t round = 0;
  std::optional<Plan> usual{};  ///< The first that lacked no host.
  std::set<HostIndex> absent{};
};

/// All that comes before the first rank: ask the hosts, plan, prove addresses, copy files.
/// Each stage runs to its end on every host, so that one report holds all that is wrong.
class Startup {
 public:
  /// `spec` must outlive this. Throws UsageError for a request that cannot be met on any answer.
  Startup(const JobSpec& spec, History history, Instant now);

  /// Those that are to get a survey now. Spare hosts are asked only once another is missing.
  [[nodiscard]] std::vector<HostIndex> take_hosts_to_ask() { return std::exchange(to_ask_, {}); }
  [[nodiscard]] Survey survey_for(HostIndex index) const;

  /// Throws ProtocolError for a message out of turn.
  void receive(HostIndex host, FromAgent message, Instant now, Actions& actions);
  void host_failed(HostIndex host, const std::string& reason);

  /// Moves on as far as the answers so far allow.
  void advance(Instant now, Actions& actions);

  [[nodiscard]] bool done() const { return stage_ == Step::done; }
  /// A host of the plan was lost, and another plan may do without it.
  [[nodiscard]] bool worth_repeating() const { return plan_broken_ && may_lack_hosts(); }
  [[nodiscard]] History history() const;
  /// Once done: the report, or nothing if the ranks can start.
  [[nodiscard]] std::optional<Failure> failure() const;
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] std::vector<std::pair<HostIndex, Start>> start_messages() const;
  [[nodiscard]] std::uint16_t master_port() const;
  /// What is taking the time, for a note or a timeout.
  [[nodiscard]] std::string describe_wait() const;

 private:
  enum class Step : std::uint8_t { surveying, preparing, done };

  [[nodiscard]] std::string names_of(const std::vector<HostIndex>& hosts) const;
  void receive(HostIndex host, Facts facts);
  void receive(HostIndex host, const FilesWanted& wanted, Actions& actions);
  void receive(HostIndex host, const Staged& staged);
  void ask(HostIndex host);
  void ask_spares();
  [[nodiscard]] bool may_lack_hosts() const;
  [[nodiscard]] bool survey_is_over(Instant now);
  /// Nothing if hosts are missing that must not be. Throws UsageError.
  [[nodiscard]] std::optional<Plan> choose_plan();
  [[nodiscard]] std::optional<StoreOrder> store_order(const InterfaceAddress& master) const;
  void make_the_plan();
  void prepare(Actions& actions);
  void say_notes(Actions& actions) const;

  const JobSpec& spec_;
  History history_;
  Instant began_;
  Step stage_ = Step::surveying;
  std::set<HostIndex> wanted_;  ///< With all of these, no spare is needed.
  std::size_t wanted_present_ = 0;
  std::set<HostIndex> asked_;
  std::vector<HostIndex> to_ask_;
  std::set<HostIndex> planned_;
  std::map<HostIndex, Problem> absent_;
  std::set<HostIndex> awaited_;
  HostFacts facts_;
  Plan plan_;
  std::optional<AddressChoice> addresses_;
  std::multimap<HostIndex, Problem> problems_;
  std::string plan_error_;
  std::multimap<HostIndex, std::string> notes_;
  bool plan_broken_ = false;
};

}  // namespace trun
