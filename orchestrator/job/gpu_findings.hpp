// Adds to a verdict what the hosts have found wrong with their GPUs.
#pragma once

#include <map>

#include "orchestrator/job/status.hpp"
#include "orchestrator/plan/plan.hpp"

namespace trun {

class GpuFindings {
 public:
  /// `plan` must outlive this.
  explicit GpuFindings(const Plan& plan) : plan_(plan) {}

  /// Tells whether a GPU could be behind this failure, so that the hosts should look.
  [[nodiscard]] bool may_explain(const Failure& failure) const;
  void add(HostIndex host, const GpuTroubles& found);
  /// Makes the verdict's second line name a GPU in trouble: the culprit's own, or else any rank's.
  void explain(Failure& verdict) const;

 private:
  [[nodiscard]] std::optional<std::string> describe_gpu_of(Rank rank) const;

  const Plan& plan_;
  std::map<std::pair<HostIndex, std::uint32_t>, std::string> troubles_;
};

}  // namespace trun
