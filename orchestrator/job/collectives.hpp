#pragma once

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/rendezvous/stalls.hpp"

namespace trun {

/// The rendezvous as a job sees it: answers go to hosts, waits are known, and a rank that
/// dies of a failed collective is not blamed for it.
class Collectives {
 public:
  struct Cause {
    Failure failure;
    bool is_echo;  ///< Of the end of the rank that it names.
  };

  /// `plan` must outlive this.
  Collectives(const Plan& plan, const Timing& timing);

  void arrive(Arrival arrival, Instant now, Actions& actions);
  void withdraw(const Ticket& ticket, Instant now, Actions& actions);
  void rank_exited(Rank rank, Instant now, Actions& actions);
  void report(RankReport news, Instant now, Actions& actions);
  void tick(Instant now, Actions& actions);
  [[nodiscard]] std::optional<WaitingStatus> waiting(Instant now) const;

  /// The failure to report in place of the rank's own, if it has just been told of one.
  [[nodiscard]] std::optional<Cause> cause_of_exit(Rank rank, int exit_code, Instant now) const;

 private:
  struct Told {
    Verdict verdict;
    Instant when;
  };
  void judge_stalls(Instant now, Actions& actions);
  void answer(Rendezvous::Outcomes outcomes, Instant now, Actions& actions);

  const Plan& plan_;
  Rendezvous rendezvous_;
  Stalls stalls_;
  std::vector<std::shared_ptr<const Told>> failures_told_;  ///< By rank.
};

}  // namespace trun
