#include "orchestrator/plan/placement.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace trun {
namespace {

using Counts = std::vector<std::uint32_t>;
using Order = std::vector<std::size_t>;

/// Puts the most preferred hosts first, and otherwise keeps the order of the list.
Order by_preference(std::span<const Capacity> hosts) {
  Order order(hosts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t at) { return hosts[at].preference; });
  return order;
}

/// Gives one rank at a time to each host that is below its ceiling. Returns how many ranks are left
/// over.
std::uint64_t deal(std::span<const Capacity> hosts, Order order, std::uint32_t Capacity::* ceiling,
                   std::uint64_t ranks, Counts& counts) {
  while (ranks > 0 && !order.empty()) {
    std::erase_if(order, [&](std::size_t at) { return counts[at] >= hosts[at].*ceiling; });
    for (std::size_t turn = 0; turn < order.size() && ranks > 0; ++turn, --ranks) {
      ++counts[order[turn]];
    }
  }
  return ranks;
}

std::uint64_t default_ranks(std::span<const Capacity> hosts, const Order& order,
                            Placement placement) {
  std::uint64_t ranks = 0;
  for (const std::size_t at : order) {
    ranks +=
        placement == Placement::strict_spread ? std::min(hosts[at].usual, 1U) : hosts[at].usual;
    if (placement == Placement::strict_pack && ranks > 0) break;
  }
  return ranks;
}

[[noreturn]] void throw_no_room(std::span<const Capacity> hosts, const PlanRequest& request,
                                std::string_view problem) {
  std::vector<std::string> limits;
  for (const Capacity& host : hosts) {
    limits.push_back(host.limit == ranks_per_host_max ? host.host
                                                      : formatted("{}: {}", host.host, host.limit));
  }
  throw UsageError(
      formatted("{} ({})", problem, list_some(limits)),
      request.gpus_per_rank.value_or(0) > 0
          ? "slots and GPUs both limit a host; lower -n or --gpus-per-rank, or add hosts"
          : "lower -n, raise the hosts' slots, or add hosts");
}

Counts place_on_one_host(std::span<const Capacity> hosts, const Order& order,
                         const PlanRequest& request, std::uint64_t ranks) {
  Counts counts(hosts.size());
  for (const auto ceiling : {&Capacity::usual, &Capacity::limit}) {
    for (const std::size_t at : order) {
      if (hosts[at].*ceiling < ranks) continue;
      counts[at] = static_cast<std::uint32_t>(ranks);
      return counts;
    }
  }
  throw_no_room(
      hosts, request,
      formatted("strict-pack needs one host with room for {} ranks, and there is none", ranks));
}

Counts place_one_per_host(std::span<const Capacity> hosts, const Order& order,
                          const PlanRequest& request, std::uint64_t ranks) {
  Counts counts(hosts.size());
  std::uint64_t placed = 0;
  for (const std::size_t at : order) {
    counts[at] = placed < ranks && hosts[at].limit > 0 ? 1 : 0;
    placed += counts[at];
  }
  if (placed < ranks) {
    throw_no_room(hosts, request,
                  formatted("strict-spread needs a host for each of {} ranks, and has {}", ranks,
                            count_of(placed, "host")));
  }
  return counts;
}

}  // namespace

std::vector<std::uint32_t> place(std::span<const Capacity> hosts, const PlanRequest& request) {
  const Order order = by_preference(hosts);
  const std::uint64_t ranks =
      request.ranks ? *request.ranks : default_ranks(hosts, order, request.placement);
  if (ranks == 0) throw_no_room(hosts, request, "no host has the GPUs for even one rank");
  if (ranks > ranks_max) {
    throw UsageError(formatted("{} ranks are over the limit of {}", ranks, ranks_max));
  }
  if (request.placement == Placement::strict_pack) {
    return place_on_one_host(hosts, order, request, ranks);
  }
  if (request.placement == Placement::strict_spread) {
    return place_one_per_host(hosts, order, request, ranks);
  }

  Counts counts(hosts.size());
  std::uint64_t left = ranks;
  // `spread` deals among equally preferred hosts; for `pack`, each host is a group of its own.
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::find_if(first + 1, order.end(), [&](std::size_t at) {
      return request.placement == Placement::pack ||
             hosts[at].preference != hosts[*first].preference;
    });
    left = deal(hosts, {first, last}, &Capacity::usual, left, counts);
    first = last;
  }
  left = deal(hosts, order, &Capacity::limit, left, counts);
  if (left > 0) {
    throw_no_room(hosts, request,
                  formatted("{} asked for, but the hosts have slots for {}",
                            count_of(ranks, "rank"), ranks - left));
  }
  return counts;
}

}  // namespace trun
