// The part of a start that chooses free GPUs, and claims them.
#include <algorithm>

#include "base/text.hpp"
#include "gpu/claims.hpp"
#include "orchestrator/job/startup.hpp"

namespace trun {
namespace {

// A job that does not wait plans anew when another was quicker, but only so often.
constexpr std::uint32_t conflicts_max = 64;

}  // namespace

void Startup::draw_ticket() {
  if (history_.ticket != 0) return;
  history_.ticket = 1 + static_cast<std::uint64_t>(spec_.created * 1e6);
  for (const std::optional<Facts>& facts : facts_) {
    if (facts && !facts->use.waiters.empty())
      history_.ticket = std::max(history_.ticket, facts->use.waiters.back().ticket.time + 1);
  }
}

std::optional<Plan> Startup::fit_around_others(Plan ideal) {
  const std::vector<Host>& hosts = spec_.host_list.hosts;
  if (spec_.launch == Launch::handing_over) return ideal;
  if (!spec_.waits()) {
    const auto is_used = [this](const Node& node) {
      const HostUse& use = facts_[node.host].value().use;
      return !use.claims.empty() || !use.programs.empty();
    };
    if (std::ranges::none_of(ideal.nodes, is_used)) return ideal;
    return prefer_free_gpus(hosts, facts_, spec_.request, ideal, vacancies_of(facts_, {spec_.id}));
  }
  draw_ticket();
  const Viewpoint viewpoint{spec_.id, QueueTicket{history_.ticket, spec_.id}};
  auto plan = fit_plan(hosts, facts_, spec_.request, ideal, vacancies_of(facts_, viewpoint));
  is_refused_ = !plan;
  ideal_ = std::move(ideal);
  return plan;
}

void Startup::claim(Actions& actions) {
  if (spec_.launch == Launch::handing_over) return;
  for (const Node& node : plan_.nodes) {
    const Host& host = spec_.host_list.hosts[node.host];
    const Facts& facts = facts_[node.host].value();
    const bool has_limit = !node.gpus.empty() || host.slots;
    // Small jobs on the user's own machine must not hold up the queue there.
    if (!spec_.waits() && !has_limit && host.is_local) continue;
    HoldClaims order{history_.round, claims_of(plan_, node, host, facts, spec_.request)};
    const bool is_shared = !spec_.waits() && has_limit && warn_of_sharing(node, order.claims);
    order.is_forced =
        !spec_.waits() && (is_shared || node.gpus.empty() || history_.conflicts >= conflicts_max);
    if (!order.is_forced) claims_awaited_.insert(node.host);
    actions.emplace_back(action::Send{{node.host}, std::move(order)});
  }
}

bool Startup::warn_of_sharing(const Node& node, const std::vector<Claim>& claims) {
  const Facts& facts = facts_[node.host].value();
  std::map<std::string, std::set<std::uint32_t>> gpus_by_users;
  for (const Claim& each : claims) {
    const bool is_busy =
        std::ranges::count(facts.use.programs, each.resource, &GpuProgram::gpu) > 0;
    if (!is_busy && has_room_for(facts.use, spec_.id, std::array{each})) continue;
    auto& gpus = gpus_by_users[list_some(users_of(facts.use, spec_.id, each.resource), 3)];
    for (const VisibleGpu& gpu : node.gpus) {
      if (resource_of(gpu, facts) == each.resource) gpus.insert(gpu.index);
    }
  }
  for (const auto& [users, gpus] : gpus_by_users) {
    const std::string what =
        gpus.empty() ? "its slots"
                     : formatted("GPU{} {}", gpus.size() > 1 ? "s" : "", format_ranges(gpus));
    notes_.emplace(
        node.host,
        formatted("warning: the job shares {} with {}; --wait waits for free ones", what, users));
  }
  return !gpus_by_users.empty();
}

void Startup::receive(HostIndex host, ClaimsHeld answer) {
  if (answer.round != history_.round || claims_awaited_.erase(host) == 0) return;
  is_refused_ = is_refused_ || !answer.is_granted;
}

std::optional<Blockage> Startup::blockage() const {
  if (!spec_.waits()) return std::nullopt;
  if (is_refused_ && problems_.empty()) return Blockage{facts_, ideal_};
  // Once the job waits, it also waits for hosts and GPUs that have failed meanwhile.
  if (!history_.is_queued || !planned_.empty()) return std::nullopt;
  if (absent_.empty()) return Blockage{facts_, {}, std::string(first_line(plan_error_))};
  const auto& [host, problem] = *absent_.begin();
  return Blockage{facts_,
                  {},
                  formatted("it lacks {}: {}", spec_.host_list.hosts[host].name,
                            printable(first_line(problem.text())))};
}

}  // namespace trun
