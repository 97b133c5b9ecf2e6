#pragma once

#include "orchestrator/rendezvous/rendezvous.hpp"

namespace trun {

/// "rank 5 on b", or what a wait is for when no rank is absent.
[[nodiscard]] std::string describe_absent(const Plan& plan, std::span<const Rank> missing);

/// The waits that Workers report from collectives on buffers. A rank sees only its neighbours; here
/// the waits meet, so that the true absentee is named. Time is an argument, and there is no I/O.
class Stalls {
 public:
  struct Stall {
    std::string description;
    Instant since;
    std::vector<Rank> missing;
  };
  struct Judgement {
    std::vector<RankAlarm> alarms;
    std::optional<Verdict> round;  ///< For the rendezvous's open round.
  };

  /// `plan` must outlive this. A zero timeout is none. A link between hosts may be down for
  /// `harmless_cut` without ranks that wait for each other across it being taken for a deadlock.
  Stalls(const Plan& plan, Duration timeout, Duration harmless_cut);

  void report(Rank rank, Report report, Instant now);
  void rank_exited(Rank rank, Instant now);

  /// Ends the waits that are hopeless or over their time.
  [[nodiscard]] Judgement judge(const std::optional<Rendezvous::Waiting>& round, Instant now);
  [[nodiscard]] std::optional<Stall> longest(Instant now) const;

 private:
  struct Wait {
    Report report;
    Instant since;
    Instant reported;
  };
  struct Departure {
    Instant when;
    std::optional<std::uint64_t> completed{};  ///< Unknown unless the Worker was closed.
    std::optional<Verdict> cause{};
  };
  struct Group {
    std::map<Rank, Wait> waits;
    std::map<Rank, Departure> departed;
  };
  using Round = std::optional<Rendezvous::Waiting>;

  [[nodiscard]] std::vector<Rank> missing(const Group& group, const Wait& wait) const;
  [[nodiscard]] std::optional<Verdict> find_gone(const Group& group, Rank rank, const Wait& wait,
                                                 Instant now) const;
  [[nodiscard]] std::optional<Verdict> explain_gone(const Group& group, std::span<const Rank> gone,
                                                    const std::string& call, Instant now) const;
  [[nodiscard]] std::optional<Verdict> find_deadlock(const Group& group, Rank rank,
                                                     const Round& round, Instant now) const;
  [[nodiscard]] std::optional<Verdict> find_timeout(const Group& group, const Wait& wait,
                                                    Instant now) const;
  [[nodiscard]] std::optional<Verdict> find_gone_from(const Rendezvous::Waiting& round,
                                                      Instant now) const;

  const Plan& plan_;
  Duration timeout_;
  Duration harmless_cut_;
  std::map<std::uint64_t, Group> groups_;
  std::map<Rank, Instant> exited_;
};

}  // namespace trun
