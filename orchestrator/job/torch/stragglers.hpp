// Finds the rank or host that is persistently last in a world's collectives.
#pragma once

#include <deque>

#include "orchestrator/plan/plan.hpp"

namespace trun {

/// One collective that all its members have called. Times are seconds on the launcher's clock.
struct Meeting {
  std::vector<std::pair<double, Rank>> arrivals;  ///< The earliest comes first.
  std::uint32_t kind = 0;                         ///< This is as in TorchGroup.
  bool is_comparable = true;  ///< The members do the same work, so none has a right to be late.
};

struct Straggler {
  std::vector<Rank> ranks;  ///< There is one, or all of one host.
  double share = 0;         ///< The others wait for it alone for this share of the time.
};

class Stragglers {
 public:
  /// `plan` must outlive this.
  explicit Stragglers(const Plan& plan) : plan_(plan) {}

  /// `meetings` are all that ended after `known_from`. A lead of less than `clock_error` may be
  /// none.
  void add(const std::vector<Meeting>& meetings, double known_from, double clock_error);

  /// Returns the share of the recent time in which the rank has waited for others.
  [[nodiscard]] std::optional<double> waiting_share(Rank rank) const;
  [[nodiscard]] std::optional<Straggler> find() const;

 private:
  using Seconds = std::map<std::uint32_t, double>;
  struct Tally {
    std::uint32_t meetings = 0;
    std::uint32_t first_rank_late = 0;
  };
  /// What happened between two looks.
  struct Slice {
    double length = 0;
    Seconds waited{};
    Seconds rank_blamed{};
    Seconds node_blamed{};
    std::map<std::uint32_t, Tally> by_kind{};
  };

  [[nodiscard]] double share(Seconds Slice::* field, std::uint32_t key) const;
  [[nodiscard]] bool is_persistent(Seconds Slice::* field, std::uint32_t key,
                                   const std::vector<Rank>& ranks) const;
  [[nodiscard]] bool is_first_rank_late_by_habit() const;

  const Plan& plan_;
  std::deque<Slice> slices_;
  double seen_until_ = 0;
};

}  // namespace trun
