// What one host offers a job: how many ranks it takes, and which GPUs they get.
#pragma once

#include "orchestrator/plan/placement.hpp"
#include "orchestrator/plan/plan.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// What other jobs and programs leave of a host. GPUs go by VisibleGpu::index.
struct Vacancy {
  std::map<std::uint32_t, std::uint64_t> gpus_taken{};  ///< The amounts count as in a Claim.
  std::set<std::uint32_t> own_gpus{};                   ///< The job has claims on these already.
  std::uint64_t slots_taken = 0;

  [[nodiscard]] std::uint64_t taken_of(const VisibleGpu& gpu) const {
    return gpus_taken.contains(gpu.index) ? gpus_taken.at(gpu.index) : 0;
  }
};

/// Returns how much of each of its GPUs a rank claims.
[[nodiscard]] std::uint32_t amount_of(double gpus_per_rank);

/// `gpus` counts the usable ones. Throws UsageError.
[[nodiscard]] Capacity capacity_of(const Host& host, const Facts& facts, std::uint32_t gpus,
                                   const PlanRequest& request);

/// Returns a node without ranks, which has all of the host's usable GPUs. Throws UsageError.
[[nodiscard]] Node node_for(std::span<const Host> hosts, HostIndex index, const Facts& facts,
                            const PlanRequest& request);

/// Adds the node to the plan, shares out its GPUs, and keeps only those that some rank got. Free
/// ones go first.
void add_with_gpus(Plan& plan, Node node, const PlanRequest& request, const Vacancy& vacancy = {});

}  // namespace trun
