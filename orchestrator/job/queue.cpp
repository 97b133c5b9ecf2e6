#include "orchestrator/job/queue.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

std::string name_job(const HostUse& use, const std::string& job) {
  const auto tag = use.jobs.find(job);
  if (tag == use.jobs.end()) return "job " + printable(job);
  return printable(formatted("{} (job {})", tag->second.user,
                             tag->second.name.empty() ? job : tag->second.name));
}

std::string describe_need(const Plan& ideal) {
  std::uint64_t amount = 0;
  for (const RankPlace& place : ideal.ranks)
    amount += std::uint64_t{place.gpu_count} * place.gpu_share;
  std::uint64_t gpus = 0;
  std::uint64_t slots = 0;
  for (const Node& node : ideal.nodes) {
    gpus += node.gpus.size();
    slots += node.slots_used;
  }
  if (gpus == 0) return count_of(slots, "free slot");
  if (amount >= gpus * whole_gpu) return count_of(gpus, "free GPU");
  return formatted("{:.3g} of a GPU", static_cast<double>(amount) / whole_gpu);
}

}  // namespace

std::vector<std::string> users_of(const HostUse& use, const std::string& own_job,
                                  const std::string& resource) {
  std::set<std::string> users;
  for (const HeldClaim& claim : use.claims) {
    if (claim.job != own_job && (resource.empty() || claim.resource == resource))
      users.insert(name_job(use, claim.job));
  }
  for (const GpuProgram& each : use.programs) {
    if (resource.empty() || each.gpu == resource)
      users.insert(printable(formatted("{} ({})", each.user, each.program)));
  }
  return {users.begin(), users.end()};
}

Queue::Queue(Context& context, Blockage blockage)
    : context_(context),
      found_(std::move(blockage)),
      ticket_{context.status.ticket, context.spec.id} {
  std::vector<HostIndex> hosts;
  for (HostIndex host{}; host < found_.facts.size(); ++host) {
    std::optional<Facts>& facts = found_.facts[host];
    if (!facts) continue;
    hosts.push_back(host);
    std::erase_if(facts->use.claims,
                  [this](const HeldClaim& each) { return each.job == ticket_.job; });
  }
  judge();
  // The hosts' next reports show what has changed since the survey.
  has_room_ = false;
  context_.send(std::move(hosts), HoldClaims{});
}

void Queue::receive(HostIndex host, HostUse use) {
  if (host >= found_.facts.size()) return;
  std::optional<Facts>& facts = found_.facts[host];
  if (!facts) return;
  facts->use = std::move(use);
  judge();
}

std::optional<Plan> Queue::fit(const Viewpoint& viewpoint) const {
  if (!found_.ideal) return std::nullopt;
  const JobSpec& spec = context_.spec;
  return fit_plan(std::span(spec.host_list.hosts).first(found_.facts.size()), found_.facts,
                  spec.request, *found_.ideal, vacancies_of(found_.facts, viewpoint));
}

void Queue::judge() {
  const JobSpec& spec = context_.spec;
  has_room_ = fit({spec.id, ticket_}).has_value();
  const bool would_fit = has_room_ || fit({.job = spec.id, .ignores_claims = true}).has_value();
  std::set<std::string> ahead;
  for (HostIndex host{}; host < found_.facts.size(); ++host) {
    const std::optional<Facts>& facts = found_.facts[host];
    if (!facts || trun::describe_lack(spec.host_list.hosts, host, *facts, spec.request, {}))
      continue;
    for (const Waiter& each : facts->use.waiters) {
      if (each.ticket < ticket_) ahead.insert(each.ticket.job);
    }
    const Waiter waiter{ticket_, would_fit, would_fit ? 0 : busy_gpus_of(*facts)};
    if (std::exchange(announced_[host], waiter) != waiter) context_.send({host}, Announce{waiter});
  }
  std::optional<QueueStatus>& status = context_.status.queue;
  if (has_room_ && status) return;
  const QueueStatus latest{static_cast<std::uint32_t>(ahead.size() + 1),
                           found_.ideal ? describe_lack(*found_.ideal) : found_.trouble,
                           status ? status->since : context_.calendar_time()};
  if (std::exchange(status, latest) != latest) ++context_.revision;
}

std::string Queue::describe_lack(const Plan& ideal) const {
  std::string first_ahead;
  std::map<std::string, std::vector<std::string>> hosts_by_user;
  for (HostIndex host{}; host < found_.facts.size(); ++host) {
    const std::optional<Facts>& facts = found_.facts[host];
    if (!facts) continue;
    const Waiter* waiter = waiter_ahead(*facts, ticket_);
    if (waiter != nullptr && first_ahead.empty())
      first_ahead = name_job(facts->use, waiter->ticket.job);
    for (const std::string& user : users_of(facts->use, ticket_.job, ""))
      hosts_by_user[user].push_back(context_.name_of(host));
  }
  const std::string need = "it needs " + describe_need(ideal);
  if (!first_ahead.empty()) return formatted("{}, and {} has waited longer", need, first_ahead);
  std::vector<std::string> users;
  users.reserve(hosts_by_user.size());
  for (const auto& [user, hosts] : hosts_by_user)
    users.push_back(formatted("{} on {}", user, list_some(hosts, 2)));
  return users.empty() ? need : formatted("{}; in use by {}", need, list_some(users, 3));
}

}  // namespace trun
