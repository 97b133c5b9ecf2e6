// Decides what to do about ranks that wait for each other in collectives on buffers.
#pragma once

#include "orchestrator/rendezvous/absent_ranks.hpp"

namespace trun {

/// Returns a text like "rank 5 on b". If no rank is absent, it says what else the wait is for.
[[nodiscard]] std::string describe_absent(const Plan& plan, std::span<const Rank> missing);

/// Collects the waits that Workers report. A rank sees only its neighbours, so only this class can
/// name the rank that is really absent. Time is an argument, and there is no I/O.
class Stalls {
 public:
  struct Stall {
    std::optional<OperationKind> operation;
    std::string description;
    Instant since;
    std::vector<Rank> missing;
  };
  struct Judgement {
    std::vector<RankAlarm> alarms;    ///< Each may be for ranks on many hosts.
    std::optional<CallResult> round;  ///< The rendezvous's open round must fail with this.
  };

  /// `plan` must outlive this. A zero timeout is none. A link between hosts may be down for
  /// `harmless_cut` without ranks that wait for each other across it being taken for a deadlock.
  Stalls(const Plan& plan, Duration timeout, Duration harmless_cut);

  void report(Rank rank, Report report, Instant now);
  void rank_exited(Rank rank, Instant now);

  /// Ends the waits that are hopeless or over their time.
  [[nodiscard]] Judgement judge(const std::optional<Rendezvous::Waiting>& round, Instant now);
  [[nodiscard]] std::optional<Stall> longest(const std::optional<Rendezvous::Waiting>& round,
                                             Instant now) const;
  /// Returns the ranks that the round lacks, or those that they are waiting for in turn.
  [[nodiscard]] std::vector<Rank> absent_from(
      const std::optional<Rendezvous::Waiting>& round) const;

 private:
  using Wait = RankWait;
  struct Departure {
    Instant when;
    std::optional<std::uint64_t> completed{};  ///< This is unknown unless the Worker was closed.
    std::optional<CallResult> cause{};
  };
  struct Group {
    std::map<Rank, Wait> waits;
    std::map<Rank, Departure> departed;
    std::map<Rank, std::uint64_t> finished;  ///< These count a rank's queued collectives.
  };
  using Round = std::optional<Rendezvous::Waiting>;

  void judge_group(std::uint64_t id, const Round& round, Instant now, Judgement& judgement);
  [[nodiscard]] AbsentRanks absent_ranks(const Group& group, const Round& round) const;
  /// Drops each rank that only waits, in another group, for others that are absent. A Worker's
  /// queued calls and its loaders are groups of their own.
  [[nodiscard]] std::vector<Rank> without_followers(std::vector<Rank> absent,
                                                    const Group& own) const;
  /// Unless it `searches_all` departed ranks, this considers only the wait's own peer.
  [[nodiscard]] std::optional<CallResult> find_gone(const Group& group, Rank rank, const Wait& wait,
                                                    bool searches_all, Instant now) const;
  [[nodiscard]] std::optional<CallResult> explain_gone(const Group& group,
                                                       std::span<const Rank> gone,
                                                       const std::string& call, Instant now) const;
  [[nodiscard]] std::optional<CallResult> find_deadlock(const Group& group, Rank rank,
                                                        const Round& round, Instant now) const;
  [[nodiscard]] std::optional<CallResult> find_timeout(const Group& group, Rank rank,
                                                       const Round& round, Instant now) const;
  [[nodiscard]] std::optional<CallResult> find_gone_from(const Rendezvous::Waiting& round,
                                                         Instant now) const;

  const Plan& plan_;
  Duration timeout_;
  Duration harmless_cut_;
  std::map<std::uint64_t, Group> groups_;
  std::map<Rank, Instant> exited_;
};

}  // namespace trun
