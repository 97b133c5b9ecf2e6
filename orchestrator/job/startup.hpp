// The start of an attempt, on the launcher's side.
#pragma once

#include <utility>

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/file_sources.hpp"
#include "orchestrator/job/queue.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"

namespace trun {

/// What earlier plans mean for the next.
struct History {
  std::uint32_t attempt = 0;
  std::uint32_t round = 0;
  std::optional<Plan> usual{};  ///< This is the first plan that lacked no host.
  std::set<HostIndex> absent{};
  /// This attempt's plans do without these hosts, although they answer.
  std::map<HostIndex, Error> unable{};
  std::uint64_t ticket = 0;  ///< This is the time of the job's ticket, once it has one.
  bool is_queued = false;
  std::uint32_t conflicts = 0;  ///< So often, another job has claimed this attempt's GPUs first.
};

/// All that comes before the first rank: ask the hosts, plan, claim, prove addresses, copy files.
/// Each stage runs to its end on every host, so that one report holds all that is wrong.
class Startup {
 public:
  /// `spec` must outlive this. Throws UsageError for a request that cannot be met on any answer.
  Startup(const JobSpec& spec, History history, Instant now);

  /// Returns the hosts that are to get a survey now. Spare hosts are asked only once another is
  /// missing.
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
  /// Another job has taken GPUs of the plan, or no plan has found enough.
  [[nodiscard]] bool is_refused() const { return is_refused_ && problems_.empty(); }
  /// Returns what the job is to queue for, if anything. The start must be done.
  [[nodiscard]] std::optional<Blockage> blockage() const;
  [[nodiscard]] History history() const;
  /// Returns the report, or nothing if the ranks can start. The start must be done.
  [[nodiscard]] std::optional<Failure> failure() const;
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] std::vector<std::pair<HostIndex, Start>> start_messages() const;
  /// Returns each world's MASTER_PORT.
  [[nodiscard]] std::vector<std::uint16_t> master_ports() const;
  /// Returns the folders of the plan's hosts, and then the others of earlier attempts.
  [[nodiscard]] std::vector<JobFolder> folders(const std::vector<JobFolder>& earlier) const;
  /// Returns the hosts of a job that is to be handed over.
  [[nodiscard]] std::vector<action::HandOver::Ready> ready_hosts() const;
  /// Says what is taking the time, for a note or a timeout.
  [[nodiscard]] std::string describe_wait() const;

 private:
  enum class Step : std::uint8_t { surveying, preparing, done };

  [[nodiscard]] std::string names_of(const std::vector<HostIndex>& hosts) const;
  void receive(HostIndex host, Facts facts);
  void receive(HostIndex host, const NeedsSource& need);
  void show_setup_output(HostIndex host, std::string_view lines, Actions& actions) const;
  void receive(HostIndex host, const Staged& staged);
  void ask(HostIndex host);
  void ask_spares();
  [[nodiscard]] bool may_lack_hosts() const;
  [[nodiscard]] bool survey_is_over(Instant now);
  /// Returns nothing if hosts are missing that must not be. Throws UsageError.
  [[nodiscard]] std::optional<Plan> choose_plan();
  void draw_ticket();
  /// Returns nothing if the job has to wait.
  [[nodiscard]] std::optional<Plan> fit_around_others(Plan ideal);
  void claim(Actions& actions);
  /// Returns whether others use any of it.
  bool warn_of_sharing(const Node& node, const std::vector<Claim>& claims);
  void receive(HostIndex host, ClaimsHeld answer);

  using Addresses = std::map<HostIndex, InterfaceAddress>;
  [[nodiscard]] std::optional<StoreOrder> store_order(const Plan& world,
                                                      const InterfaceAddress& master,
                                                      std::uint16_t port) const;
  /// Returns a Start for each host of one world.
  [[nodiscard]] std::map<HostIndex, Start> starts_of(const Plan& world, const Addresses& addresses,
                                                     std::uint16_t master_port,
                                                     std::uint16_t second_port) const;
  [[nodiscard]] std::map<HostIndex, Start> starts_of_worlds(const Addresses& addresses) const;
  void make_the_plan();
  /// Gives every host that has answered a place in the plan, so that all get the files.
  void widen_plan();
  void note_gpus(HostIndex host, const Facts& facts);
  void check_torch();
  void prepare(Actions& actions);
  void answer_for_sources(Instant now, Actions& actions);
  void say_notes(Actions& actions) const;
  void say_hosts_left_out(Actions& actions) const;

  const JobSpec& spec_;
  History history_;
  Instant began_;
  Step stage_ = Step::surveying;
  std::set<HostIndex> wanted_;  ///< With all of these, no spare is needed.
  std::size_t wanted_present_ = 0;
  std::set<HostIndex> asked_;
  std::vector<HostIndex> to_ask_;
  std::set<HostIndex> planned_;
  std::map<HostIndex, Error> absent_;
  std::set<HostIndex> awaited_;
  std::map<HostIndex, std::string> activities_;
  HostFacts facts_;
  Plan plan_;
  std::optional<AddressChoice> addresses_;
  FileSources sources_;
  std::multimap<HostIndex, Error> problems_;
  std::string plan_error_;
  std::multimap<HostIndex, std::string> notes_;
  std::optional<Plan> ideal_;
  std::set<HostIndex> claims_awaited_;
  bool is_refused_ = false;
  bool plan_broken_ = false;
  bool lacks_gpus_ = false;  ///< A wanted host cannot offer all its GPUs, so spares may be needed.
};

}  // namespace trun
