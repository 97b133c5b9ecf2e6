// The user's request for a plan, and the choice of hosts that follows from it.
#pragma once

#include <limits>
#include <set>

#include "orchestrator/hosts/host.hpp"
#include "orchestrator/plan/roles.hpp"

namespace trun {

enum class Placement : std::uint8_t { pack, spread, strict_pack, strict_spread };

/// A rule like `rack=a,b`, which requires the label to have one of the values.
struct LabelRule {
  std::string text;
  std::string key;
  std::set<std::string> values;

  /// Throws UsageError if the text is no such rule.
  [[nodiscard]] static LabelRule parse(std::string_view text);
  [[nodiscard]] bool matches(const Host& host) const;
  TRUN_FIELDS(text, key, values)
};

/// What a host has one rank for. The first three are torchrun's words, of which `automatic` is GPUs
/// where there are any, else cores.
enum class RankPer : std::uint8_t { gpu, cpu, automatic, gpu_or_host };

/// As a share of GPUs, this gives one rank all that its host has.
inline constexpr double whole_host = std::numeric_limits<double>::infinity();

/// One of trun.toml's roles, which is a world of its own.
struct RoleRequest {
  Role role{};
  std::uint32_t ranks = 1;
  std::optional<double> gpus_per_rank{};
  std::vector<LabelRule> select{};
  TRUN_FIELDS(role, ranks, gpus_per_rank, select)
};

/// What the user asks of the plan.
struct PlanRequest {
  std::optional<std::uint32_t> ranks{};
  std::optional<std::uint32_t> ranks_per_host{};
  Placement placement = Placement::pack;
  std::vector<LabelRule> select{};
  std::vector<LabelRule> prefer{};
  std::vector<std::string> exclude{};  ///< Each entry is a list of host patterns.
  std::optional<double> gpus_per_rank{};
  /// A host that has neither slots nor GPUs takes this many ranks, or else one for each core.
  std::uint32_t ranks_without_gpus = 1;
  bool slot_per_core = false;
  std::optional<RankPer> rank_per{};
  /// The single roles come first. All counts above are of the last role's ranks.
  std::vector<Role> roles = gang_roles();
  std::vector<RoleRequest> worlds{};  ///< If there are any, `ranks` is their sum.
  TRUN_FIELDS(ranks, ranks_per_host, placement, select, prefer, exclude, gpus_per_rank,
              ranks_without_gpus, slot_per_core, rank_per, roles, worlds)
};

struct EligibleHosts {
  std::vector<Host> hosts;
  std::vector<std::string> notes;  ///< These say which option left out which hosts.
};

/// Returns the hosts that `select` and `exclude` leave. Throws UsageError if there are none, or if
/// an exclusion names no host: a typo there would put the job on the very host to be avoided.
[[nodiscard]] EligibleHosts eligible_hosts(std::vector<Host> hosts, const PlanRequest& request);

}  // namespace trun
