#include "orchestrator/job/gpu_findings.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "orchestrator/job/blame.hpp"

namespace trun {

bool GpuFindings::may_explain(const Failure& failure) const {
  const bool has_gpus = std::ranges::any_of(plan_.ranks, &RankPlace::gpu_count);
  return has_gpus && (failure.kind == FailureKind::rank || failure.kind == FailureKind::timeout);
}

void GpuFindings::add(HostIndex host, const GpuTroubles& found) {
  for (const GpuTrouble& each : found.troubles)
    troubles_[{host, each.index}] = printable(each.text, 400);
}

std::optional<std::string> GpuFindings::describe_gpu_of(Rank rank) const {
  for (const std::uint32_t index : plan_.gpus_of(rank)) {
    const auto trouble = troubles_.find({plan_.node_of(rank).host, index});
    if (trouble == troubles_.end()) continue;
    return formatted("GPU {}, of {}, {}", index, plan_.describe(std::array{rank}), trouble->second);
  }
  return std::nullopt;
}

void GpuFindings::explain(Failure& verdict) const {
  if (troubles_.empty()) return;
  std::optional<std::string> finding = verdict.rank ? describe_gpu_of(*verdict.rank) : std::nullopt;
  for (Rank rank{}; !finding && rank < plan_.world_size(); ++rank) finding = describe_gpu_of(rank);
  if (!finding) return;
  std::vector<std::string> lines;
  for (const std::string_view line : split(verdict.reason, '\n')) lines.emplace_back(line);
  // The outermost frame of a traceback can best be spared.
  if (lines.size() >= verdict_lines_max) lines.erase(lines.begin() + 2);
  lines.insert(lines.begin() + 1, *finding);
  verdict.reason = join(lines, "\n");
}

}  // namespace trun
