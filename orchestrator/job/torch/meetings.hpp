// Puts the ranks' times of each collective on one clock.
#pragma once

#include "orchestrator/job/torch/stragglers.hpp"
#include "orchestrator/job/torch/torch_view.hpp"

namespace trun {

/// How a rank's calendar clock stands to the launcher's, by the quickest of the recent exchanges.
class RankClock {
 public:
  /// The launcher has asked at `sent`, and heard at `received`, both in seconds.
  void add(double sent, const TorchState& state, double received);
  [[nodiscard]] bool is_known() const { return !samples_.empty(); }
  /// These two need `is_known`.
  [[nodiscard]] double to_launcher(std::int64_t time) const;
  [[nodiscard]] double delay() const { return best_.delay; }

 private:
  struct Sample {
    double delay = 0;
    std::int64_t rank_time = 0;
    double launcher_time = 0;  ///< This is the same moment, within half the delay.
  };
  std::deque<Sample> samples_;
  Sample best_;
};

/// Gives `stragglers` the collectives of these ranks, which are one world.
void add_meetings(const TorchView& view, const std::vector<RankClock>& clocks,
                  const std::vector<Rank>& world, Stragglers& stragglers);

}  // namespace trun
