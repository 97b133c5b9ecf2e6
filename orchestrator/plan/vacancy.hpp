// Fits a plan into what other jobs leave free.
#pragma once

#include "orchestrator/plan/capacity.hpp"
#include "orchestrator/plan/planner.hpp"

namespace trun {

/// The index is the host's.
using Vacancies = std::vector<Vacancy>;

/// Says whose use of the hosts counts against a job.
struct Viewpoint {
  std::string job;
  std::optional<QueueTicket> ticket{};  ///< With one, the hosts of older waiters count as taken.
  bool ignores_claims = false;          ///< If so, only other programs count.
};

[[nodiscard]] Vacancies vacancies_of(const HostFacts& facts, const Viewpoint& viewpoint);

/// Returns the name under which the GPU is claimed.
[[nodiscard]] std::string resource_of(const VisibleGpu& gpu, const Facts& facts);
/// Returns the value for Waiter::busy_gpus.
[[nodiscard]] std::uint64_t busy_gpus_of(const Facts& facts);
/// Returns the oldest waiter that a job with this ticket must let go first on the host, if any.
[[nodiscard]] const Waiter* waiter_ahead(const Facts& facts, const QueueTicket& ticket);

[[nodiscard]] std::vector<Claim> claims_of(const Plan& plan, const Node& node, const Host& host,
                                           const Facts& facts, const PlanRequest& request);

/// Returns a plan of as many ranks as `ideal`, which takes only what is free. It keeps the hosts of
/// `ideal` where it can, then their numbers of ranks, and only then spreads the ranks further.
[[nodiscard]] std::optional<Plan> fit_plan(std::span<const Host> hosts, const HostFacts& facts,
                                           const PlanRequest& request, const Plan& ideal,
                                           const Vacancies& vacancies);

/// Returns `ideal` with the same hosts and ranks, and the least used of their GPUs.
[[nodiscard]] Plan prefer_free_gpus(std::span<const Host> hosts, const HostFacts& facts,
                                    const PlanRequest& request, const Plan& ideal,
                                    const Vacancies& vacancies);

}  // namespace trun
