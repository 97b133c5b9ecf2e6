// Makes a plan from the host list, what the hosts reported, and the user's request.
#pragma once

#include "orchestrator/plan/plan.hpp"
#include "orchestrator/plan/request.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// What each host of the list reported. A host without facts gets no ranks.
using HostFacts = std::vector<std::optional<Facts>>;

/// Returns facts for a plan that asks no host. Each has the GPUs that its entry lists.
[[nodiscard]] HostFacts assumed_facts(std::span<const Host> hosts);

/// Equal inputs give equal plans. Throws UsageError for a request that cannot be met.
[[nodiscard]] Plan make_plan(std::span<const Host> hosts, const HostFacts& facts,
                             const PlanRequest& request);

/// Returns `usual` again, with a spare host in the place of each that has no facts, so that all
/// other ranks keep their hosts. Returns nothing if the spares do not suffice. Throws UsageError.
[[nodiscard]] std::optional<Plan> repeat_plan(std::span<const Host> hosts, const HostFacts& facts,
                                              const PlanRequest& request, const Plan& usual);

/// Throws UsageError.
[[nodiscard]] std::size_t count_usable_gpus(std::span<const Host> hosts, const HostFacts& facts,
                                            const PlanRequest& request);

/// Says what keeps a host from taking even one rank, or the ranks that `usual` gave it.
[[nodiscard]] std::optional<std::string> describe_lack(std::span<const Host> hosts, HostIndex index,
                                                       const Facts& facts,
                                                       const PlanRequest& request,
                                                       const std::optional<Plan>& usual);

/// Returns all hosts that could get ranks, whatever GPUs they turn out to have.
/// Throws UsageError for a request that no answer could meet.
[[nodiscard]] std::vector<HostIndex> hosts_to_ask(std::span<const Host> hosts,
                                                  const PlanRequest& request);

}  // namespace trun
