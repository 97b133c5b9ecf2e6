// Finds the ranks that are really absent, among ranks that wait for each other.
#pragma once

#include "orchestrator/rendezvous/rendezvous.hpp"

namespace trun {

/// A wait that a Worker has reported.
struct RankWait {
  Report report;
  Instant since;
  Instant reported;  ///< This is the time of its latest report.
  /// The wait has been ended. It is kept until the rank's next report, lest the rank look absent.
  bool is_alarmed = false;
  std::optional<Instant> gpu_arrived{};  ///< This is the first report of `has_gpu_arrived`.
};

/// What is known about the ranks of one group at one moment. A rank is absent if others need it,
/// and it is not itself waiting for someone. A rank whose GPU has not come to the call is absent
/// too.
class AbsentRanks {
 public:
  /// `completed` has, where it is known, the number of collectives that a rank has finished. The
  /// waits and the round must outlive this.
  AbsentRanks(std::uint32_t world_size, const std::map<Rank, RankWait>& waits,
              std::map<Rank, std::uint64_t> completed,
              const std::optional<Rendezvous::Waiting>& round);

  /// Both return ascending ranks. There are none if every rank that is needed is present.
  [[nodiscard]] std::vector<Rank> behind_wait(Rank waiting) const;
  [[nodiscard]] std::vector<Rank> behind_round() const;

 private:
  /// Returns null for a rank that has reported no wait, or has stopped repeating its report.
  [[nodiscard]] const Report* wait_of(Rank rank) const;
  [[nodiscard]] bool is_past(Rank rank, const Position& position) const;
  [[nodiscard]] std::vector<Rank> needed_by(const Report& wait) const;
  /// Replaces each waiting rank by those that it needs, until only absent ones are left.
  [[nodiscard]] std::vector<Rank> follow(std::vector<Rank> needed) const;

  std::uint32_t world_size_;
  const std::map<Rank, RankWait>& waits_;
  std::map<Rank, std::uint64_t> completed_;
  const std::optional<Rendezvous::Waiting>& round_;
  Instant latest_report_;
};

}  // namespace trun
