#pragma once

#include <span>

#include "gpu/visibility.hpp"
#include "orchestrator/plan/request.hpp"

namespace trun {

/// A host that has ranks. They are consecutive, because frameworks derive node groups from that.
struct Node {
  HostIndex host = 0;
  std::string name;
  Rank first_rank = 0;
  std::uint32_t rank_count = 0;
  std::vector<VisibleGpu> gpus{};  ///< Those of the job.
  bool masks_gpus = false;         ///< Whether CUDA_VISIBLE_DEVICES is to be set from `gpus`.
};

struct RankPlace {
  std::uint32_t node = 0;
  std::uint32_t local_rank = 0;
  std::uint32_t first_gpu = 0;  ///< With `gpu_count`, its share of the node's `gpus`.
  std::uint32_t gpu_count = 0;
};

/// The rank table. Everything that shows or uses a placement reads it from here.
struct Plan {
  std::vector<Node> nodes;
  std::vector<RankPlace> ranks;
  std::vector<std::string> notes;
  bool is_pool = false;  ///< Then rank 0 is the driver, and rank r is worker r - 1.

  [[nodiscard]] std::uint32_t world_size() const {
    return static_cast<std::uint32_t>(ranks.size());
  }
  [[nodiscard]] const Node& node_of(Rank rank) const { return nodes[ranks[rank].node]; }
  /// As nvidia-smi numbers them.
  [[nodiscard]] std::vector<std::uint32_t> gpus_of(Rank rank) const;
  /// "rank 5 on b", or "ranks 0-3 on a, 6 on b", from ascending ranks.
  [[nodiscard]] std::string describe(std::span<const Rank> some) const;
};

/// What each host of the list reported; a host without facts gets no ranks.
using HostFacts = std::vector<std::optional<Facts>>;

/// Facts for a plan that asks no host: each has the GPUs that its entry lists, and no others.
[[nodiscard]] HostFacts assumed_facts(std::span<const Host> hosts);

/// Equal inputs give equal plans. Throws UsageError for a request that cannot be met.
[[nodiscard]] Plan make_plan(std::span<const Host> hosts, const HostFacts& facts,
                             const Request& request);

/// `usual` again, with a spare host in the place of each that has no facts, so that all other ranks
/// keep their hosts. Nothing if the spares do not suffice. Throws UsageError.
[[nodiscard]] std::optional<Plan> repeat_plan(std::span<const Host> hosts, const HostFacts& facts,
                                              const Request& request, const Plan& usual);

/// The hosts to ask: all that could get ranks, whatever GPUs they turn out to have.
/// Throws UsageError for a request that no answer could meet.
[[nodiscard]] std::vector<HostIndex> hosts_to_ask(std::span<const Host> hosts,
                                                  const Request& request);

}  // namespace trun
