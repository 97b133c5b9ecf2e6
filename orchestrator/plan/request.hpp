#pragma once

#include <set>

#include "orchestrator/hosts/host.hpp"

namespace trun {

enum class Placement : std::uint8_t { pack, spread, strict_pack, strict_spread };

/// `rack=a,b`: the label has one of the values.
struct LabelRule {
  std::string text;
  std::string key;
  std::set<std::string> values;

  /// Throws UsageError.
  [[nodiscard]] static LabelRule parse(std::string_view text);
  [[nodiscard]] bool matches(const Host& host) const;
};

/// torchrun's words for the ranks on a host; `automatic` is GPUs where there are any, else cores.
enum class RankPer : std::uint8_t { gpu, cpu, automatic };

/// What the user asks of the plan.
struct Request {
  std::optional<std::uint32_t> ranks{};
  std::optional<std::uint32_t> ranks_per_host{};
  Placement placement = Placement::pack;
  std::vector<LabelRule> select{};
  std::vector<LabelRule> prefer{};
  std::vector<std::string> exclude{};  ///< Lists of host patterns.
  std::optional<double> gpus_per_rank{};
  std::uint32_t ranks_without_gpus = 1;  ///< What a host takes that has neither slots nor GPUs.
  bool pool = false;  ///< The ranks are workers, one per core without GPUs, and a driver is added.
  std::optional<RankPer> rank_per{};
};

/// The hosts that `select` and `exclude` leave. Throws UsageError if there are none, or if an
/// exclusion names no host: a typo there would put the job on the very host to be avoided.
[[nodiscard]] std::vector<Host> eligible_hosts(std::vector<Host> hosts, const Request& request);

}  // namespace trun
