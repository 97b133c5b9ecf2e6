#include "worker/core/roster.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"

namespace trun::worker {

Roster::Roster(const std::vector<std::string>& encoded_infos) {
  for (const std::string& encoded : encoded_infos) {
    if (const auto version = WireReader(encoded).read<std::uint32_t>();
        version != peer_protocol_version) {
      throw Error(ErrorCode::mismatch,
                  formatted("rank {} has a libtrun that speaks version {} to other ranks, and this "
                            "one {}; link all ranks with the same",
                            size(), version, peer_protocol_version),
                  {}, {Rank(size())});
    }
    WireReader(encoded).get_fields_present(infos_.emplace_back());
  }
}

std::string Roster::who(Rank rank) const {
  return formatted("rank {} on {}", rank, infos_[rank].host);
}

std::optional<std::string> Roster::reason_for_cpu() const {
  const auto first_with = [this](const auto& value, auto field) -> std::optional<Rank> {
    const auto found = std::ranges::find(infos_, value, field);
    if (found == infos_.end()) return std::nullopt;
    return static_cast<Rank>(found - infos_.begin());
  };
  const auto wants_cpu = first_with(TRUN_BACKEND_CPU, &RankInfo::backend);
  const auto wants_nccl = first_with(TRUN_BACKEND_NCCL, &RankInfo::backend);
  if (wants_cpu && wants_nccl) {
    throw Error(ErrorCode::mismatch,
                formatted("ranks disagree on the back end: {} asks for cpu, but {} for nccl",
                          who(*wants_cpu), who(*wants_nccl)),
                {}, {std::max(*wants_cpu, *wants_nccl)});
  }
  if (wants_cpu) return who(*wants_cpu) + " asked for it";

  std::map<std::string, Rank> owners;
  for (Rank rank{}; rank < size(); ++rank) {
    const auto [owner, is_first] = owners.emplace(infos_[rank].gpu, rank);
    if (is_first || infos_[rank].gpu.empty()) continue;
    std::string reason =
        formatted("ranks {} and {} on {} share a GPU", owner->second, rank, infos_[rank].host);
    if (!wants_nccl) return reason;
    throw Error(ErrorCode::usage, "NCCL needs a GPU for each rank, but " + reason,
                "start no more ranks than GPUs, or choose the CPU: --backend cpu, "
                "Worker(backend=\"cpu\")",
                {rank});
  }
  for (Rank rank{}; rank < size() && !wants_nccl; ++rank) {
    if (contains(infos_[rank].gpu, " MIG-"))
      return who(rank) + " has a MIG device, which NCCL does not support";
  }
  const auto without = first_with("", &RankInfo::gpu);
  if (without && !wants_nccl) return who(*without) + " has no GPU";
  return std::nullopt;
}

bool Roster::defers_nccl() const { return std::ranges::all_of(infos_, &RankInfo::can_defer_nccl); }

std::vector<Readiness> Roster::read_readiness(const std::vector<std::string>& encoded) const {
  std::vector<Readiness> ranks;
  ranks.reserve(encoded.size());
  for (const std::string& each : encoded) ranks.push_back(WireReader(each).read<Readiness>());
  std::map<std::string, std::set<std::string>> hosts_by_lack;
  std::vector<Rank> unfit;
  for (Rank rank{}; rank < size(); ++rank) {
    if (ranks[rank].lacking.empty()) continue;
    hosts_by_lack[ranks[rank].lacking].insert(infos_[rank].host);
    unfit.push_back(rank);
  }
  if (unfit.empty()) return ranks;
  std::string message = "the NCCL back end cannot start:";
  for (const auto& [lack, hosts] : hosts_by_lack) {
    const std::string names = list_some(std::vector(hosts.begin(), hosts.end()));
    for (const auto line : split(lack, '\n')) message += formatted("\n  {}: {}", names, line);
  }
  throw Error(ErrorCode::backend, message,
              "mend that, or choose the CPU: --backend cpu, Worker(backend=\"cpu\")", unfit);
}

}  // namespace trun::worker
