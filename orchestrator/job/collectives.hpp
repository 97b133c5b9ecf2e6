// The rendezvous as a job sees it.
#pragma once

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/rendezvous/stalls.hpp"

namespace trun {

/// Sends the answers to the hosts, knows what is being waited for, and remembers what each rank was
/// told, so that a rank that dies of a failed collective is not blamed for it.
class Collectives {
 public:
  struct Cause {
    Failure failure;
    bool is_secondary;  ///< If so, the failure only follows from the exit of the rank it names.
  };

  /// `plan` must outlive this.
  Collectives(const Plan& plan, const Timing& timing);

  /// Returns true if the arrival has brought its round to a good end.
  bool arrive(Arrival arrival, Instant now, Actions& actions);
  void take_payload(FetchedPayload fetched, Instant now, Actions& actions);
  void withdraw(const Ticket& ticket, Instant now, Actions& actions);
  void rank_exited(Rank rank, Instant now, Actions& actions);
  void report(RankReport news, Instant now, Actions& actions);
  void tick(Instant now, Actions& actions);
  [[nodiscard]] std::optional<WaitingStatus> waiting(Instant now) const;

  /// Returns the failure to report in place of the rank's own, if it has just been told of one.
  [[nodiscard]] std::optional<Cause> cause_of_exit(Rank rank, int exit_code, Instant now) const;

 private:
  struct Told {
    CallResult result;
    Instant when;
  };
  void judge_stalls(Instant now, Actions& actions);
  /// Splits tickets by the hosts of their ranks.
  [[nodiscard]] std::map<HostIndex, std::vector<Ticket>> by_host(
      const std::vector<Ticket>& tickets) const;
  void answer(Rendezvous::Replies replies, Instant now, Actions& actions);

  const Plan& plan_;
  Rendezvous rendezvous_;
  Stalls stalls_;
  std::vector<std::shared_ptr<const Told>> failures_told_;  ///< The index is the rank.
  Instant next_urgent_judgement_;
};

}  // namespace trun
