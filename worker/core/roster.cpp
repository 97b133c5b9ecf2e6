#include "worker/core/roster.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "transport/text.hpp"

namespace trun::worker {

Roster::Roster(const std::vector<std::string>& encoded_cards) {
  for (const std::string& encoded : encoded_cards) {
    if (const auto version = WireReader(encoded).read<std::uint32_t>();
        version != peer_protocol_version) {
      throw Fault{TRUN_ERROR_MISMATCH,
                  formatted("rank {} has a libtrun that speaks version {} to other ranks, and this "
                            "one {}; link all ranks with the same",
                            size(), version, peer_protocol_version),
                  {size()}};
    }
    cards_.push_back(WireReader(encoded).read<Card>());
  }
}

std::string Roster::who(Rank rank) const {
  return formatted("rank {} on {}", rank, cards_[rank].host);
}

std::optional<std::string> Roster::reason_for_cpu() const {
  const auto first_with = [this](const auto& value, auto field) -> std::optional<Rank> {
    const auto found = std::ranges::find(cards_, value, field);
    if (found == cards_.end()) return std::nullopt;
    return static_cast<Rank>(found - cards_.begin());
  };
  const auto wants_cpu = first_with(TRUN_BACKEND_CPU, &Card::backend);
  const auto wants_nccl = first_with(TRUN_BACKEND_NCCL, &Card::backend);
  if (wants_cpu && wants_nccl) {
    throw Fault{TRUN_ERROR_MISMATCH,
                formatted("ranks disagree on the back end: {} asks for cpu, but {} for nccl",
                          who(*wants_cpu), who(*wants_nccl)),
                {std::max(*wants_cpu, *wants_nccl)}};
  }
  if (wants_cpu) return who(*wants_cpu) + " asked for it";

  std::map<std::string, Rank> owners;
  for (Rank rank = 0; rank < size(); ++rank) {
    const auto [owner, is_first] = owners.emplace(cards_[rank].gpu, rank);
    if (is_first || cards_[rank].gpu.empty()) continue;
    std::string reason =
        formatted("ranks {} and {} on {} share a GPU", owner->second, rank, cards_[rank].host);
    if (!wants_nccl) return reason;
    throw Fault{TRUN_ERROR_USAGE,
                formatted("NCCL needs a GPU for each rank, but {}\nstart no more ranks than GPUs, "
                          "or choose the CPU: --backend cpu, Worker(backend=\"cpu\")",
                          reason),
                {rank}};
  }
  const auto without = first_with("", &Card::gpu);
  if (without && !wants_nccl) return who(*without) + " has no GPU";
  return std::nullopt;
}

void Roster::check(const std::vector<Readiness>& ranks) const {
  std::map<std::string, std::set<std::string>> hosts_by_lack;
  std::vector<Rank> unfit;
  for (Rank rank = 0; rank < size(); ++rank) {
    if (ranks[rank].lacking.empty()) continue;
    hosts_by_lack[ranks[rank].lacking].insert(cards_[rank].host);
    unfit.push_back(rank);
  }
  if (unfit.empty()) return;
  std::string message = "the NCCL back end cannot start:";
  for (const auto& [lack, hosts] : hosts_by_lack) {
    const std::string names = list_some(std::vector(hosts.begin(), hosts.end()));
    for (const auto line : split(lack, '\n')) message += formatted("\n  {}: {}", names, line);
  }
  message += "\nmend that, or choose the CPU: --backend cpu, Worker(backend=\"cpu\")";
  throw Fault{TRUN_ERROR_BACKEND, message, unfit};
}

}  // namespace trun::worker
