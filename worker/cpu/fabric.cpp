#include "worker/cpu/fabric.hpp"

#include <unistd.h>

#include <algorithm>

namespace trun::worker {
namespace {

/// Returns the first rank of the node of `rank`, and the one after its last.
std::pair<Rank, Rank> node_around(const Roster& roster, Rank rank) {
  Rank first = rank;
  Rank end = Rank(rank + 1);
  while (first > 0 && roster[Rank(first - 1)].node == roster[rank].node) first = Rank(first - 1);
  while (end < roster.size() && roster[end].node == roster[rank].node) ++end;
  return {first, end};
}

bool is_crowded(const Roster& roster, Rank rank) {
  long ranks = 0;
  for (Rank other{}; other < roster.size(); ++other) {
    if (roster[other].kernel == roster[rank].kernel) ++ranks;
  }
  // A rank that is bound to one core may well have it to itself.
  cpu_set_t allowed{};
  const long cores =
      ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return ranks > (cores > 1 ? cores : ::sysconf(_SC_NPROCESSORS_ONLN));
}

}  // namespace

std::unique_ptr<HostMemory> Fabric::map_memory(const Roster& roster, Rank rank) {
  const auto [first, end] = node_around(roster, rank);
  if (end - first == 1) return nullptr;
  return HostMemory::map(roster[first].memory_path, roster[first].mark, rank - first, end - first,
                         Layout{end - first}.bytes());
}

Fabric::Fabric(Parts parts) : roster_(parts.roster), rank_(parts.rank) {
  for (Rank first{}; first < size();) {
    const Rank end = node_around(roster_, first).second;
    const bool shared = std::ranges::all_of(std::span(parts.readiness).subspan(first, end - first),
                                            &Readiness::shares_memory);
    for (; first < end; first = shared ? end : Rank(first + 1)) firsts_.push_back(first);
  }
  hosts_ = static_cast<std::uint32_t>(firsts_.size());
  firsts_.push_back(Rank(size()));
  for (std::uint32_t index = 0; index < hosts_; ++index) {
    lanes_ = std::min(lanes_, firsts_[index + 1] - firsts_[index]);
    if (firsts_[index] <= rank_) host_ = index;
  }
  local_index_ = rank_ - firsts_[host_];
  local_count_ = firsts_[host_ + 1] - firsts_[host_];
  if (local_count_ > 1) memory_ = std::move(parts.memory);
  if (hosts_ > 1)
    mesh_ = std::make_unique<TcpMesh>(rank_, std::move(parts.listener), roster_[Rank{0}].key);
  waiter_.emplace(parts.supervisor, memory_.get(), mesh_.get(), is_crowded(roster_, rank_));
}

void Fabric::step() {
  publish(shared_slot(local_index_).steps, ++steps_);
  for (std::uint32_t at = 0; at < local_count_; ++at) await(at, shared_slot(at).steps, steps_);
}

Link& Fabric::link(Rank peer, Traffic traffic, bool sending) {
  // A sender of messages dials, so that it need not wait for the receiver. Collectives use one
  // connection both ways, on which replies carry TCP's acknowledgements.
  const bool dials = traffic == Traffic::message ? sending : rank_ < peer;
  const std::uint64_t key =
      std::uint64_t{peer} << 2 | static_cast<std::uint64_t>(traffic) << 1 | (dials ? 1U : 0U);
  std::unique_ptr<Link>& found = links_[key];
  if (found) return *found;
  if (const std::uint32_t at = peer - firsts_[host_]; at < local_count_) {
    const Layout layout{local_count_};
    found = std::make_unique<MemoryLink>(
        peer, at, *memory_, memory_->data() + layout.ring_offset(local_index_, at, traffic),
        memory_->data() + layout.ring_offset(at, local_index_, traffic), layout.ring_capacity());
  } else if (dials) {
    found = mesh_->dial(peer, traffic, Endpoint::parse(roster_[peer].endpoint).value());
  } else {
    found = mesh_->answer(peer, traffic);
  }
  return *found;
}

}  // namespace trun::worker
