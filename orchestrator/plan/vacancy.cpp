#include "orchestrator/plan/vacancy.hpp"

#include <algorithm>

#include "gpu/claims.hpp"
#include "orchestrator/plan/worlds.hpp"

namespace trun {
namespace {

Vacancy vacancy_of(const Facts& facts, const Viewpoint& viewpoint) {
  std::map<std::string, std::uint64_t> taken;
  std::set<std::string> own;
  for (const HeldClaim& claim : facts.use.claims) {
    if (claim.job == viewpoint.job) {
      own.insert(claim.resource);
    } else if (!viewpoint.ignores_claims) {
      taken[claim.resource] += claim.amount;
    }
  }
  for (const GpuProgram& program : facts.use.programs) taken[program.gpu] += whole_gpu;
  const bool is_reserved = viewpoint.ticket && waiter_ahead(facts, *viewpoint.ticket) != nullptr;
  // What a job has claimed stays its own, whoever has forced a way in since.
  const auto taken_of = [&](const std::string& resource) -> std::uint64_t {
    if (!own.contains(resource)) return is_reserved ? whole_gpu : taken[resource];
    return taken[resource] >= whole_gpu ? 0 : taken[resource];
  };
  Vacancy vacancy{.slots_taken = taken_of(slots_resource)};
  for (const VisibleGpu& gpu : visible_gpus(facts.gpus, facts.gpu_mask)) {
    const std::string resource = resource_of(gpu, facts);
    vacancy.gpus_taken[gpu.index] = taken_of(resource);
    if (own.contains(resource)) vacancy.own_gpus.insert(gpu.index);
  }
  return vacancy;
}

/// A job that puts more ranks on a host than it usually takes has the host to itself.
std::uint32_t slots_of(const Host& host, const Facts& facts, const PlanRequest& request,
                       std::uint32_t ranks) {
  const std::uint32_t usual =
      request.slot_per_core ? facts.cores : host.ranks_without_gpus.value_or(1);
  return std::max(host.slots.value_or(usual), ranks);
}

/// One host as a place for ranks of one world.
class Room {
 public:
  Room(std::span<const Host> hosts, HostIndex index, const Facts& facts, const PlanRequest& request,
       const Vacancy& vacancy)
      : node_(node_for(hosts, index, facts, request)),
        capacity_(capacity_of(hosts[index], facts, static_cast<std::uint32_t>(node_.gpus.size()),
                              request)),
        slots_(slots_of(hosts[index], facts, request, 0)),
        request_(request),
        vacancy_(vacancy) {}

  /// Tells whether the ranks of `old` would be as well off here.
  [[nodiscard]] bool takes(const Node& old) const {
    if (capacity_.limit < old.slots_used) return false;
    if (node_.gpus.empty()) {
      return old.gpus.empty() && (vacancy_.slots_taken == 0 || free_ranks() >= old.slots_used);
    }
    if (request_.gpus_per_rank || old.gpus.empty()) return free_ranks() >= old.slots_used;
    return free_ranks() >= old.gpus.size();
  }

  [[nodiscard]] Capacity free_capacity(bool needs_gpus) const {
    Capacity free = capacity_;
    free.usual = needs_gpus && node_.gpus.empty() ? 0 : std::min(free.usual, free_ranks());
    if (request_.ranks_per_host && free.usual < capacity_.usual) free.usual = 0;
    free.limit = free.usual;
    return free;
  }

  void add_to(Plan& plan, std::uint32_t ranks) const {
    Node node = node_;
    node.slots_used = ranks;
    // Without a share, ranks would spread over GPUs that are taken.
    if (!request_.gpus_per_rank && free_ranks() > 0 && free_ranks() < ranks) {
      std::erase_if(node.gpus,
                    [this](const VisibleGpu& gpu) { return vacancy_.taken_of(gpu) > 0; });
    }
    add_with_gpus(plan, std::move(node), request_, vacancy_);
  }

 private:
  [[nodiscard]] std::uint32_t free_ranks() const {
    const auto left = [](std::uint32_t all, std::uint64_t taken) {
      return static_cast<std::uint32_t>(all - std::min<std::uint64_t>(all, taken));
    };
    if (node_.gpus.empty()) return left(slots_, vacancy_.slots_taken);
    const double share = request_.gpus_per_rank.value_or(1);
    std::uint32_t parts = 0;
    for (const VisibleGpu& gpu : node_.gpus)
      parts += left(whole_gpu, vacancy_.taken_of(gpu)) / amount_of(share);
    if (share == whole_host) return parts == node_.gpus.size() ? 1 : 0;
    return share < 1 ? parts : parts / static_cast<std::uint32_t>(share);
  }

  Node node_;
  Capacity capacity_;
  std::uint32_t slots_;
  const PlanRequest& request_;
  const Vacancy& vacancy_;
};

using Rooms = std::map<HostIndex, Room>;

std::optional<Plan> move_nodes(const Rooms& rooms, const Plan& ideal) {
  std::set<HostIndex> unused;
  for (const auto& [host, room] : rooms) unused.insert(host);
  for (const Node& old : ideal.nodes) {
    if (rooms.at(old.host).takes(old)) unused.erase(old.host);
  }
  Plan plan{.roles = ideal.roles, .notes = ideal.notes};
  for (const Node& old : ideal.nodes) {
    HostIndex host = old.host;
    if (!rooms.at(host).takes(old)) {
      const auto other =
          std::ranges::find_if(unused, [&](HostIndex each) { return rooms.at(each).takes(old); });
      if (other == unused.end()) return std::nullopt;
      host = unused.extract(other).value();
      plan.notes.clear();
    }
    rooms.at(host).add_to(plan, old.slots_used);
  }
  return plan;
}

std::optional<Plan> spread_ranks(const Rooms& rooms, PlanRequest request, const Plan& ideal) try {
  request.ranks = 0;
  for (const Node& node : ideal.nodes) *request.ranks += node.slots_used;
  const bool needs_gpus =
      std::ranges::none_of(ideal.nodes, [](const Node& node) { return node.gpus.empty(); });
  std::vector<Capacity> capacities;
  for (const auto& [host, room] : rooms) capacities.push_back(room.free_capacity(needs_gpus));
  const std::vector<std::uint32_t> counts = place(capacities, request);
  Plan plan{.roles = ideal.roles};
  auto count = counts.begin();
  for (const auto& [host, room] : rooms) {
    if (*count > 0) room.add_to(plan, *count);
    ++count;
  }
  return plan;
} catch (const UsageError&) {
  return std::nullopt;
}

}  // namespace

std::string resource_of(const VisibleGpu& gpu, const Facts& facts) {
  const auto found = std::ranges::find(facts.gpus, gpu.index, &Gpu::index);
  return resource_name(gpu.is_mig() || found == facts.gpus.end() ? gpu.name : found->uuid);
}

std::uint64_t busy_gpus_of(const Facts& facts) {
  std::uint64_t bits = 0;
  for (const Gpu& gpu : facts.gpus) {
    if (std::ranges::count(facts.use.programs, resource_name(gpu.uuid), &GpuProgram::gpu) > 0)
      bits |= std::uint64_t{1} << (gpu.index % 64);
  }
  return bits;
}

const Waiter* waiter_ahead(const Facts& facts, const QueueTicket& ticket) {
  const std::uint64_t busy = busy_gpus_of(facts);
  for (const Waiter& waiter : facts.use.waiters) {
    // A waiter that has not yet seen a GPU come free may fit now.
    const bool may_fit =
        waiter.holds_back || (!facts.gpus.empty() && (waiter.busy_gpus & ~busy) != 0);
    if (waiter.ticket < ticket && waiter.ticket.job != ticket.job && may_fit) return &waiter;
  }
  return nullptr;
}

Vacancies vacancies_of(const HostFacts& facts, const Viewpoint& viewpoint) {
  Vacancies vacancies;
  vacancies.reserve(facts.size());
  for (const auto& each : facts)
    vacancies.push_back(each ? vacancy_of(*each, viewpoint) : Vacancy{});
  return vacancies;
}

std::vector<Claim> claims_of(const Plan& plan, const Node& node, const Host& host,
                             const Facts& facts, const PlanRequest& request) {
  if (node.gpus.empty()) {
    return {{slots_resource, node.slots_used, slots_of(host, facts, request, node.slots_used)}};
  }
  std::map<std::string, std::uint32_t> amounts;
  for (const Rank rank : node.ranks()) {
    const RankPlace& place = plan.ranks[rank];
    for (const VisibleGpu& gpu : std::span(node.gpus).subspan(place.first_gpu, place.gpu_count)) {
      std::uint32_t& amount = amounts[resource_of(gpu, facts)];
      amount = std::min(amount + place.gpu_share, whole_gpu);
    }
  }
  std::vector<Claim> claims;
  claims.reserve(amounts.size());
  for (const auto& [resource, amount] : amounts) claims.push_back({resource, amount, whole_gpu});
  return claims;
}

std::optional<Plan> fit_plan(std::span<const Host> hosts, const HostFacts& facts,
                             const PlanRequest& request, const Plan& ideal,
                             const Vacancies& vacancies) {
  if (!request.worlds.empty()) return fit_worlds(hosts, facts, request, ideal, vacancies);
  Rooms rooms;
  for (HostIndex host{}; host < hosts.size(); ++host) {
    try {
      if (facts[host]) rooms.try_emplace(host, hosts, host, *facts[host], request, vacancies[host]);
    } catch (const UsageError&) {
      continue;  // The request does not suit this spare.
    }
  }
  auto plan = move_nodes(rooms, ideal);
  return plan ? plan : spread_ranks(rooms, request, ideal);
}

Plan prefer_free_gpus(std::span<const Host> hosts, const HostFacts& facts,
                      const PlanRequest& request, const Plan& ideal, const Vacancies& vacancies) {
  if (!request.worlds.empty())
    return fit_worlds(hosts, facts, request, ideal, vacancies).value_or(ideal);
  Plan plan{.roles = ideal.roles, .notes = ideal.notes};
  for (const Node& old : ideal.nodes) {
    Node node = node_for(hosts, old.host, facts[old.host].value(), request);
    node.slots_used = old.slots_used;
    add_with_gpus(plan, std::move(node), request, vacancies[old.host]);
  }
  return plan;
}

}  // namespace trun
