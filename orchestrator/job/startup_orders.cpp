// The part of a start that words each host's Start.
#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/job/startup.hpp"
#include "orchestrator/plan/environment.hpp"

namespace trun {
namespace {

// Output in flight to the launcher, for each stream: shared out among the hosts, within bounds.
constexpr std::size_t credit_bytes_in_all = std::size_t{16} << 20;
constexpr std::size_t credit_bytes_min = std::size_t{64} << 10;
constexpr std::size_t credit_bytes_max = std::size_t{2} << 20;

}  // namespace

std::vector<std::uint16_t> Startup::master_ports() const {
  std::vector<std::uint16_t> ports;
  ports.reserve(plan_.worlds.size());
  for (const Plan& world : plan_.worlds) {
    ports.push_back(
        facts_[world.nodes.front().host].value().role_ports.at(ports.size() * ports_per_role));
  }
  if (!ports.empty()) return ports;
  const HostIndex host = plan_.nodes.front().host;
  const auto chosen = parse_unsigned(user_variables(spec_, host)["MASTER_PORT"]);
  return {chosen > 0U && chosen <= UINT16_MAX ? static_cast<std::uint16_t>(*chosen)
                                              : facts_[host].value().free_port};
}

std::optional<StoreOrder> Startup::store_order(const Plan& world, const InterfaceAddress& master,
                                               std::uint16_t port) const {
  const HostIndex host = world.nodes.front().host;
  Variables chosen = user_variables(spec_, host);
  if (!spec_.serves_store || !world.main_role().is_gang ||
      chosen["TORCHELASTIC_USE_AGENT_STORE"] == "False")
    return std::nullopt;
  // Scripts often put "localhost" in MASTER_ADDR. One from the user, or behind NAT, may be any.
  const bool any = chosen.contains("MASTER_ADDR") || master.interface.empty();
  StoreOrder order{.port = port};
  for (const InterfaceAddress& each : facts_[host].value().addresses) {
    if (any || each.address == master.address || each.interface == "lo")
      order.listen_on.push_back(each.address);
  }
  for (const Node& node : world.nodes) {
    const Facts& facts = facts_[node.host].value();
    for (const InterfaceAddress& each : facts.addresses) order.admitted.push_back(each.address);
    if (!facts.listed_address.empty()) order.admitted.push_back(facts.listed_address);
  }
  return order;
}

std::map<HostIndex, Start> Startup::starts_of(const Plan& world, const Addresses& addresses,
                                              std::uint16_t master_port,
                                              std::uint16_t second_port) const {
  const HostIndex first = world.nodes.front().host;
  const std::optional<StoreOrder> store = store_order(world, addresses.at(first), master_port);
  const AttemptInfo attempt{.job_id = spec_.id,
                            .number = history_.attempt,
                            .max_restarts = spec_.restarts.most,
                            .master_address = addresses.at(first).address,
                            .master_port = master_port,
                            .second_port = second_port,
                            .serves_store = store.has_value()};
  const std::string mapping = process_mapping(world);
  std::vector<std::uint32_t> ranks_per_host;
  ranks_per_host.reserve(world.nodes.size());
  for (const Node& node : world.nodes) ranks_per_host.push_back(node.rank_count);
  std::map<HostIndex, Start> starts;
  for (const Node& node : world.nodes) {
    Start& start = starts[node.host] =
        start_message(world, node, facts_[node.host].value(), addresses.at(node.host), attempt);
    // A firewall may leave the user no choice but to name the first two. Roles cannot share them.
    const Variables chosen = plan_.worlds.empty() ? user_variables(spec_, node.host) : Variables();
    for (const char* name : {"MASTER_ADDR", "MASTER_PORT", "ROLE_NAME", "TORCHELASTIC_RUN_ID"}) {
      if (chosen.contains(name)) start.variables.erase(name);
    }
    if (node.host == first) start.store = store;
    start.process_mapping = mapping;
    start.ranks_per_host = ranks_per_host;
  }
  return starts;
}

std::map<HostIndex, Start> Startup::starts_of_worlds(const Addresses& addresses) const {
  std::map<HostIndex, Start> starts;
  for (const Node& node : plan_.nodes) {
    Start& start = starts[node.host] = {.attempt = history_.attempt,
                                        .world_size = plan_.world_size(),
                                        .first_rank = node.first_rank,
                                        .roles = plan_.roles};
    start.defaults["OMP_NUM_THREADS"] =
        std::to_string(std::max(facts_[node.host].value().cores / node.rank_count, 1U));
    start.worlds.resize(plan_.worlds.size());
  }
  Variables endpoints;
  for (std::uint32_t index = 0; index < plan_.worlds.size(); ++index) {
    const Plan& world = plan_.worlds[index];
    const HostIndex first = world.nodes.front().host;
    const auto port = [&](std::uint32_t which) {
      return facts_[first].value().role_ports.at((index * ports_per_role) + which);
    };
    const std::string name = role_variable_stem(world.main_role().name);
    endpoints[name + "_ADDR"] = addresses.at(first).address;
    endpoints[name + "_PORT"] = std::to_string(port(2));
    for (auto& [host, own] : starts_of(world, addresses, port(0), port(1))) {
      Start& start = starts.at(host);
      for (const RankStart& rank : own.ranks) start.ranks.emplace_back(rank).role = index;
      own.defaults["OMP_NUM_THREADS"] = start.defaults["OMP_NUM_THREADS"];
      start.worlds[index] = std::move(own);
    }
  }
  for (auto& [host, start] : starts) {
    for (Start& world : start.worlds) world.variables.insert(endpoints.begin(), endpoints.end());
  }
  return starts;
}

std::vector<std::pair<HostIndex, Start>> Startup::start_messages() const {
  Addresses addresses;
  for (InterfaceAddress& each : addresses_.value().addresses()) {
    const HostIndex host = plan_.nodes[addresses.size()].host;
    addresses[host] = std::move(each);
  }
  std::map<HostIndex, Start> starts =
      plan_.worlds.empty() ? starts_of(plan_, addresses, master_ports().front(),
                                       facts_[plan_.nodes.front().host].value().second_port)
                           : starts_of_worlds(addresses);
  std::vector<std::pair<HostIndex, Start>> messages;
  for (const Node& node : plan_.nodes) {
    Start& start = messages.emplace_back(node.host, std::move(starts.at(node.host))).second;
    start.hooks_python = !spec_.has_no_hook;
    start.passes_local_rank = spec_.passes_local_rank;
    start.binding = spec_.binding;
    start.stdin_rank = spec_.stdin_rank;
    start.terminal = spec_.terminal;
    start.output_credit = static_cast<std::uint32_t>(
        std::clamp(credit_bytes_in_all / plan_.nodes.size(), credit_bytes_min, credit_bytes_max));
  }
  return messages;
}

}  // namespace trun
