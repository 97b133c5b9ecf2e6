#include "orchestrator/plan/addresses.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

// Once every node has some address that works, a better one gets this long to prove itself. So a
// dead link costs this much, not a probe's whole timeout.
constexpr Duration patience = 300ms;

IpAddress ip_of(const InterfaceAddress& address) {
  return IpAddress::parse(address.address).value_or(IpAddress{});
}

std::string list_addresses(const Facts& facts) {
  std::vector<std::string> entries;
  entries.reserve(facts.addresses.size());
  for (const InterfaceAddress& each : facts.addresses) {
    entries.push_back(formatted("{} {}/{}", each.interface, each.address, each.prefix_length));
  }
  return list_some(entries);
}

struct AddressBlock {
  IpAddress first;
  unsigned prefix_length = 0;
};

/// Reads "10.0.0.0/24", or one address as the block of that address alone.
std::optional<AddressBlock> parse_block(std::string_view text) {
  const auto parts = split(text, '/');
  const auto address = IpAddress::parse(parts[0]);
  if (!address || parts.size() > 2) return std::nullopt;
  const auto length = parts.size() == 2 ? parse_unsigned(parts[1]) : address->bits();
  if (!length || *length > address->bits()) return std::nullopt;
  const auto prefix_length = static_cast<unsigned>(*length);
  return AddressBlock{address->masked(prefix_length), prefix_length};
}

bool is_interface_name(std::string_view text) {
  constexpr std::size_t interface_bytes_max = 15;
  return text.size() <= interface_bytes_max && text.find('/') == std::string_view::npos &&
         text.find_first_not_of("0123456789.") != std::string_view::npos;
}

}  // namespace

NetworkRule NetworkRule::parse(std::string_view text) {
  if (parse_block(text) || is_interface_name(text)) return {std::string(text)};
  throw UsageError(formatted(
      "{} is neither a network such as 10.0.0.0/24 nor an interface such as eth0", quote(text)));
}

bool NetworkRule::matches(const InterfaceAddress& address) const {
  const std::optional<AddressBlock> block = parse_block(text);
  return block ? ip_of(address).masked(block->prefix_length) == block->first
               : address.interface == text;
}

Error NetworkRule::mismatch(const Facts& facts) const {
  return {ErrorCode::usage, formatted("no address matches --network {}; it has {}", printable(text),
                                      list_addresses(facts))};
}

std::vector<std::uint32_t> witnesses_of(std::uint32_t node, std::uint32_t node_count) {
  std::set<std::uint32_t> witnesses{0};
  const std::uint32_t ring = node_count - 1;
  if (node == 0) {
    for (std::uint32_t other = 1; other < node_count; ++other) witnesses.insert(other);
  } else {
    for (const std::uint32_t step : {1U, 2U, 2 * ring - 1, 2 * ring - 2}) {
      witnesses.insert(1 + (node - 1 + step) % ring);
    }
  }
  witnesses.erase(node);
  return {witnesses.begin(), witnesses.end()};
}

AddressChoice::AddressChoice(const Plan& plan, const HostFacts& facts,
                             const std::optional<NetworkRule>& rule, bool every_pair)
    : plan_(plan), every_pair_(every_pair) {
  const auto facts_of = [&](const Node& node) -> const Facts& { return facts[node.host].value(); };
  const bool one_machine = std::ranges::all_of(plan.nodes, [&](const Node& node) {
    return facts_of(node).network_stack == facts_of(plan.nodes[0]).network_stack &&
           facts_of(node).listed_address.empty();
  });
  for (const Node& node : plan.nodes) {
    node_of_host_[node.host] = static_cast<std::uint32_t>(nodes_.size());
    add_candidates(facts_of(node), rule, one_machine);
  }
  rank_candidates(facts);
  nodes_without_any_ = nodes_without_best_ = static_cast<std::size_t>(std::ranges::count_if(
      nodes_, [](const Candidates& node) { return !node.empty() && !node.front().proven(); }));
}

void AddressChoice::add_candidates(const Facts& facts, const std::optional<NetworkRule>& rule,
                                   bool one_machine) {
  const auto node = static_cast<std::uint32_t>(nodes_.size());
  const HostIndex host = plan_.nodes[node].host;
  Candidates& candidates = nodes_.emplace_back();
  const auto take_first = [&](const auto& condition) {
    const auto found = std::ranges::find_if(facts.addresses, condition);
    if (found != facts.addresses.end()) candidates.push_back({.address = *found});
    return !candidates.empty();
  };

  if (!facts.listed_address.empty()) {
    if (!take_first([&](const auto& each) { return each.address == facts.listed_address; })) {
      // The host is behind NAT.
      candidates.push_back({.address = {.address = facts.listed_address}});
    }
  } else if (rule) {
    if (!take_first([&](const auto& each) { return rule->matches(each); })) {
      unfit_.push_back({host, rule->mismatch(facts)});
    }
  } else if (one_machine) {
    candidates.push_back({.address = {.interface = "lo", .address = loopback_address.text()}});
  } else {
    for (const InterfaceAddress& address : facts.addresses) {
      if (address.probe_port == 0) continue;
      candidates.push_back(
          {.address = address, .network = ip_of(address).masked(address.prefix_length).text()});
    }
    if (candidates.empty()) {
      unfit_.push_back(
          {host, {ErrorCode::system, "it has no address that other hosts could reach"}});
    }
  }
  for (Candidate& candidate : candidates) {
    if (candidate.address.probe_port != 0) candidate.awaited = witnesses_for(node);
    results_awaited_ += candidate.awaited.size();
  }
}

std::set<HostIndex> AddressChoice::witnesses_for(std::uint32_t node) const {
  const auto count = static_cast<std::uint32_t>(plan_.nodes.size());
  std::set<HostIndex> witnesses;
  for (const auto other : witnesses_of(node, count)) witnesses.insert(plan_.nodes[other].host);
  for (std::uint32_t other = 0; every_pair_ && other < count; ++other) {
    if (other != node) witnesses.insert(plan_.nodes[other].host);
  }
  return witnesses;
}

void AddressChoice::rank_candidates(const HostFacts& facts) {
  std::map<std::string, std::set<std::string>> stacks_with_address;
  std::map<std::string, std::set<std::size_t>> nodes_on_network;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    for (const Candidate& each : nodes_[node]) {
      stacks_with_address[each.address.address].insert(
          facts[plan_.nodes[node].host].value().network_stack);
      nodes_on_network[each.network].insert(node);
    }
  }
  for (Candidates& candidates : nodes_) {
    std::ranges::stable_sort(candidates, std::greater(), [&](const Candidate& each) {
      // An address that several machines have belongs to a container bridge or the like.
      return std::tuple(stacks_with_address[each.address.address].size() == 1,
                        nodes_on_network[each.network].size(), each.address.megabits,
                        !ip_of(each.address).is_v6, each.address.carries_ssh);
    });
  }
}

std::map<HostIndex, Probe> AddressChoice::probes() const {
  std::map<HostIndex, Probe> probes;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    for (const Candidate& candidate : nodes_[node]) {
      for (const HostIndex witness : candidate.awaited) {
        probes[witness].targets.push_back(
            {plan_.nodes[node].host, candidate.address.address, candidate.address.probe_port});
      }
    }
  }
  return probes;
}

void AddressChoice::record(HostIndex witness, const ProbeResult& result, Instant now) {
  const auto node = node_of_host_.find(result.target.host);
  if (node == node_of_host_.end()) throw ProtocolError("a probe names an unknown host");
  Candidates& candidates = nodes_[node->second];
  const auto candidate = std::ranges::find_if(candidates, [&](const Candidate& each) {
    return each.address.address == result.target.address && each.awaited.contains(witness);
  });
  if (candidate == candidates.end()) throw ProtocolError("a probe was not asked for");
  candidate->awaited.erase(witness);
  --results_awaited_;
  if (!result.failure.empty()) candidate->failures[witness] = printable(result.failure);
  if (!candidate->proven()) return;
  if (candidate == candidates.begin()) --nodes_without_best_;
  const bool is_first_proven = std::ranges::count_if(candidates, &Candidate::proven) == 1;
  if (!is_first_proven) return;
  --nodes_without_any_;
  if (nodes_without_any_ == 0) all_have_one_since_ = now;
}

bool AddressChoice::settled(Instant now) const {
  return results_awaited_ == 0 || nodes_without_best_ == 0 ||
         (nodes_without_any_ == 0 && now - all_have_one_since_ >= patience);
}

std::vector<AddressChoice::Unreachable> AddressChoice::problems() const {
  std::vector<Unreachable> problems = unfit_;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].empty() || std::ranges::any_of(nodes_[node], &Candidate::proven)) continue;
    std::vector<std::string> lines;
    for (const Candidate& candidate : nodes_[node]) {
      std::map<std::string, std::vector<std::string>> witnesses_by_failure;
      for (const auto& [witness, failure] : candidate.failures) {
        witnesses_by_failure[failure].push_back(plan_.nodes[node_of_host_.at(witness)].name);
      }
      const Endpoint endpoint{ip_of(candidate.address), candidate.address.probe_port};
      for (const auto& [failure, witnesses] : witnesses_by_failure) {
        lines.push_back(formatted("{} cannot connect to {} at {} ({}): {}", list_some(witnesses),
                                  plan_.nodes[node].name, endpoint.text(),
                                  candidate.address.interface, failure));
      }
    }
    problems.push_back({plan_.nodes[node].host,
                        {ErrorCode::system, join(lines, "\n"),
                         "ranks need any TCP port between hosts: check the firewall, or skip this "
                         "test with --network"}});
  }
  return problems;
}

std::vector<InterfaceAddress> AddressChoice::addresses() const {
  // Each address is tested by a few hosts only, so a network that failed any test is avoided by
  // all.
  std::set<std::string> doubtful;
  for (const Candidates& candidates : nodes_) {
    for (const Candidate& each : candidates) {
      if (!each.proven()) doubtful.insert(each.network);
    }
  }
  std::vector<InterfaceAddress> chosen;
  for (const Candidates& candidates : nodes_) {
    auto best = std::ranges::find_if(
        candidates, [&](const Candidate& each) { return !doubtful.contains(each.network); });
    if (best == candidates.end()) best = std::ranges::find_if(candidates, &Candidate::proven);
    chosen.push_back(best != candidates.end() ? best->address : InterfaceAddress{});
  }
  return chosen;
}

}  // namespace trun
