#include "orchestrator/plan/capacity.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

/// Returns the GPUs that the host's mask and its entry in the list offer, fit or not.
std::vector<VisibleGpu> offered_gpus(const Host& host, const Facts& facts) {
  std::vector<VisibleGpu> visible = visible_gpus(facts.gpus, facts.gpu_mask);
  if (!host.gpus) return visible;
  std::vector<VisibleGpu> listed;
  for (const std::uint32_t index : *host.gpus) {
    if (std::ranges::count(facts.gpus, index, &Gpu::index) == 0) {
      throw UsageError(formatted("the host list gives {} GPU {}, but nvidia-smi shows {} there",
                                 host.name, index, count_of(facts.gpus.size(), "GPU")));
    }
    const auto gpu = std::ranges::find(visible, index, &VisibleGpu::index);
    if (gpu != visible.end()) listed.push_back(*gpu);
  }
  return listed;
}

std::vector<VisibleGpu> usable_gpus(const Host& host, const Facts& facts) {
  std::vector<VisibleGpu> gpus = offered_gpus(host, facts);
  std::erase_if(gpus, [&](const VisibleGpu& gpu) {
    const auto found = std::ranges::find(facts.gpus, gpu.index, &Gpu::index);
    return !gpu.is_mig() && found != facts.gpus.end() && !found->unfit.empty();
  });
  return gpus;
}

/// `gpus_per_rank` must be a fraction. The margin lets 0.1 give 10 although it is a little more in
/// binary.
std::uint32_t ranks_per_gpu(double gpus_per_rank) {
  constexpr double margin = 1e-9;
  return static_cast<std::uint32_t>(
      std::min<double>(1 / gpus_per_rank + margin, ranks_per_host_max));
}

/// Keeps the `count` best GPUs in their order: the job's own, then free ones, then the least used.
void keep_best_gpus(std::vector<VisibleGpu>& gpus, std::size_t count, const Vacancy& vacancy) {
  std::vector<VisibleGpu> best = gpus;
  std::ranges::stable_sort(best, {}, [&](const VisibleGpu& gpu) {
    return std::pair(!vacancy.own_gpus.contains(gpu.index), vacancy.taken_of(gpu));
  });
  best.resize(std::min(count, best.size()));
  std::erase_if(gpus, [&](const VisibleGpu& gpu) {
    return std::ranges::count(best, gpu.index, &VisibleGpu::index) == 0;
  });
}

void give_whole_gpus(Plan& plan, const std::vector<Rank>& ranks, std::uint32_t each,
                     const Vacancy& vacancy) {
  std::vector<VisibleGpu>& gpus = plan.nodes.back().gpus;
  keep_best_gpus(gpus, ranks.size() * each, vacancy);
  for (const Rank rank : ranks) {
    RankPlace& place = plan.ranks[rank];
    place.gpu_count = each;
    place.gpu_share = whole_gpu;
    place.first_gpu = place.slot * each % static_cast<std::uint32_t>(gpus.size());
  }
}

/// Each rank gets the first GPU that has room, or else the least used one that the job has not
/// filled.
void give_fractions(Plan& plan, const std::vector<Rank>& ranks, double share,
                    const Vacancy& vacancy) {
  std::vector<VisibleGpu>& used = plan.nodes.back().gpus;
  const std::vector<VisibleGpu> offered = std::exchange(used, {});
  const std::uint32_t amount = amount_of(share);
  std::map<std::uint32_t, std::uint32_t> ranks_on;
  const auto cost = [&](const VisibleGpu& gpu) {
    const std::uint32_t count = ranks_on[gpu.index];
    const std::uint64_t total = vacancy.taken_of(gpu) + std::uint64_t{count + 1} * amount;
    return std::tuple(count >= ranks_per_gpu(share),
                      total > whole_gpu ? 1 + vacancy.taken_of(gpu) : 0,
                      !vacancy.own_gpus.contains(gpu.index));
  };
  for (const Rank rank : ranks) {
    const VisibleGpu& gpu = *std::ranges::min_element(offered, {}, cost);
    if (++ranks_on[gpu.index] == 1) used.push_back(gpu);
    RankPlace& place = plan.ranks[rank];
    place.gpu_count = 1;
    place.gpu_share = amount;
    place.first_gpu = static_cast<std::uint32_t>(
        std::ranges::find(used, gpu.index, &VisibleGpu::index) - used.begin());
  }
}

}  // namespace

std::uint32_t amount_of(double gpus_per_rank) {
  constexpr double margin = 1e-3;
  return static_cast<std::uint32_t>(
      std::clamp<double>(gpus_per_rank * whole_gpu + margin, 1, whole_gpu));
}

Capacity capacity_of(const Host& host, const Facts& facts, std::uint32_t gpus,
                     const PlanRequest& request) {
  const std::uint32_t cores = facts.cores;
  const std::uint32_t without_gpus =
      request.slot_per_core ? std::clamp(cores, 1U, ranks_per_host_max)
                            : host.ranks_without_gpus.value_or(request.ranks_without_gpus);
  Capacity capacity{.host = host.name,
                    .usual = host.slots.value_or(gpus > 0 ? gpus : without_gpus),
                    .limit = host.slots.value_or(ranks_per_host_max)};
  if (const double share = request.gpus_per_rank.value_or(0); share > 0) {
    const std::uint32_t whole =
        share == whole_host ? std::max(gpus, 1U) : static_cast<std::uint32_t>(share);
    const std::uint32_t fitting = share < 1 ? gpus * ranks_per_gpu(share) : gpus / whole;
    capacity.usual = capacity.limit = std::min(capacity.limit, fitting);
  } else if (!request.gpus_per_rank && gpus < offered_gpus(host, facts).size()) {
    // The ranks of an unfit GPU must not crowd onto the others, or run on the CPU.
    capacity.limit = std::min(capacity.limit, gpus);
    capacity.usual = std::min(capacity.usual, gpus);
  }
  if (request.rank_per) {
    const std::uint32_t otherwise = request.rank_per == RankPer::gpu_or_host ? 1 : cores;
    const std::uint32_t count = request.rank_per == RankPer::cpu || gpus == 0 ? otherwise : gpus;
    if (request.rank_per == RankPer::gpu && gpus == 0 && capacity.limit > 0) {
      throw UsageError(
          formatted("--nproc-per-node gpu: {} has no GPU; use auto, cpu or a number", host.name));
    }
    capacity.usual = capacity.limit = std::min(capacity.limit, count);
  }
  if (request.ranks_per_host) {
    if (capacity.limit < *request.ranks_per_host && !request.ranks) {
      throw UsageError(
          formatted("--nproc-per-node {} does not fit on {}, whose slots and GPUs allow {}; lower "
                    "it, or use -n",
                    *request.ranks_per_host, host.name, capacity.limit));
    }
    capacity.usual = capacity.limit = std::min(capacity.limit, *request.ranks_per_host);
  }
  capacity.preference = static_cast<std::size_t>(std::ranges::count_if(
      request.prefer, [&](const LabelRule& rule) { return rule.matches(host); }));
  return capacity;
}

Node node_for(std::span<const Host> hosts, HostIndex index, const Facts& facts,
              const PlanRequest& request) {
  const bool without_gpus = request.gpus_per_rank == 0.0;
  Node node{.host = index, .name = hosts[index].name};
  if (!without_gpus) node.gpus = usable_gpus(hosts[index], facts);
  node.masks_gpus = without_gpus || !facts.gpus.empty();
  return node;
}

void add_with_gpus(Plan& plan, Node node, const PlanRequest& request, const Vacancy& vacancy) {
  const auto available = static_cast<double>(node.gpus.size());
  const double share =
      request.gpus_per_rank == whole_host ? available : request.gpus_per_rank.value_or(1);
  plan.add_node(std::move(node));
  std::vector<Rank> ranks = plan.nodes.back().ranks();
  std::erase_if(ranks, [&](Rank rank) { return plan.role_of(rank).is_single; });
  if (share == 0 || available == 0) {
    plan.nodes.back().gpus.clear();
  } else if (share < 1) {
    give_fractions(plan, ranks, share, vacancy);
  } else {
    give_whole_gpus(plan, ranks, static_cast<std::uint32_t>(share), vacancy);
  }
}

}  // namespace trun
