// The plan of one attempt: which rank has which role, host and GPUs.
#pragma once

#include <span>

#include "gpu/visibility.hpp"
#include "orchestrator/plan/roles.hpp"
#include "transport/protocol/rank.hpp"

namespace trun {

/// A host that has ranks. They are consecutive, because frameworks derive node groups from that.
struct Node {
  HostIndex host{};
  std::string name;
  Rank first_rank{};
  std::uint32_t rank_count = 0;
  std::uint32_t slots_used = 0;    ///< This leaves out the ranks of single roles.
  std::vector<VisibleGpu> gpus{};  ///< These are the GPUs that the job uses there.
  bool masks_gpus = false;         ///< If so, CUDA_VISIBLE_DEVICES is set from `gpus`.

  [[nodiscard]] std::vector<Rank> ranks() const;
  TRUN_FIELDS(host, name, first_rank, rank_count, slots_used, gpus, masks_gpus)
};

/// One row of the rank table. `node` and `role` are indexes into the plan's lists.
struct RankPlace {
  std::uint32_t node = 0;
  std::uint32_t local_rank = 0;
  std::uint32_t slot = 0;  ///< This is the local rank, not counting ranks of single roles.
  std::uint32_t role = 0;
  std::uint32_t index_in_role = 0;
  /// The rank has `gpu_count` of its node's `gpus`, from `first_gpu` on.
  std::uint32_t first_gpu = 0;
  std::uint32_t gpu_count = 0;
  std::uint32_t gpu_share = 0;  ///< It has this many millionths of each.
  TRUN_FIELDS(node, local_rank, slot, role, index_in_role, first_gpu, gpu_count, gpu_share)
};

/// The rank table. Everything that shows or uses a placement reads it from here.
/// The ranks are numbered through all roles, host by host.
struct Plan {
  std::vector<Role> roles = gang_roles();
  std::vector<Node> nodes{};
  std::vector<RankPlace> ranks{};
  std::vector<std::string> notes{};
  /// If each role is a world of its own, this has each one's plan, in which `index_in_role` is the
  /// rank.
  std::vector<Plan> worlds{};

  [[nodiscard]] std::uint32_t world_size() const {
    return static_cast<std::uint32_t>(ranks.size());
  }
  [[nodiscard]] const Node& node_of(Rank rank) const { return nodes[ranks[rank].node]; }
  [[nodiscard]] const Role& role_of(Rank rank) const { return roles[ranks[rank].role]; }
  /// Returns the role whose ranks fill the slots.
  [[nodiscard]] const Role& main_role() const { return roles.back(); }
  /// `role` must be one of `roles`.
  [[nodiscard]] std::vector<Rank> ranks_of(const Role& role) const;
  /// Returns the rank's GPUs as nvidia-smi numbers them.
  [[nodiscard]] std::vector<std::uint32_t> gpus_of(Rank rank) const;

  /// Words ascending ranks with their hosts: "rank 5 on b", "ranks 0-3 on a, 6 on b", or "the
  /// driver on a and worker 2 on b".
  [[nodiscard]] std::string describe(std::span<const Rank> some) const;
  /// Words ascending ranks without their hosts: "ranks 0-3", or "the driver".
  [[nodiscard]] std::string name_ranks(std::span<const Rank> some) const;

  /// Counts the ranks: "4 ranks", or "1 server and 4 trainers".
  [[nodiscard]] std::string count_ranks() const;

  /// Appends a node, which gets `slots_used` ranks of the main role. The first node also gets the
  /// rank of each single role, ahead of those. No rank has a GPU yet.
  void add_node(Node node);
  TRUN_FIELDS(roles, nodes, ranks, notes, worlds)
};

}  // namespace trun
