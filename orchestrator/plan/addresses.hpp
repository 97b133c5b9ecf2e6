#pragma once

#include <map>
#include <set>

#include "orchestrator/plan/plan.hpp"
#include "transport/ip_address.hpp"

namespace trun {

/// `--network`: a block of addresses, or an interface's name.
struct NetworkRule {
  std::string text;
  std::optional<IpAddress> block{};
  unsigned prefix_length = 0;

  /// Throws UsageError.
  [[nodiscard]] static NetworkRule parse(std::string_view text);
  [[nodiscard]] bool matches(const InterfaceAddress& address) const;
};

/// The nodes that test `node`'s addresses: two on either side in a ring, and the first node, which
/// all others test too. That is every pair up to 6 nodes, and under 6 tests a node beyond.
[[nodiscard]] std::vector<std::uint32_t> witnesses_of(std::uint32_t node, std::uint32_t node_count);

/// Chooses the address at which each node's ranks are reached, from the results of probes.
class AddressChoice {
 public:
  struct Unreachable {
    HostIndex host;
    Problem problem;
  };

  /// `plan` must outlive this. With `every_pair`, all nodes test each other.
  AddressChoice(const Plan& plan, const HostFacts& facts, const std::optional<NetworkRule>& rule,
                bool every_pair = false);

  /// What each host is to probe.
  [[nodiscard]] std::map<HostIndex, Probe> probes() const;
  /// Throws ProtocolError for a result that was not asked for.
  void record(HostIndex witness, const ProbeResult& result, Instant now);
  [[nodiscard]] bool settled(Instant now) const;

  /// Once settled: the nodes without an address, or else one address for each node.
  [[nodiscard]] std::vector<Unreachable> problems() const;
  /// Empty for a node with a problem.
  [[nodiscard]] std::vector<InterfaceAddress> addresses() const;

 private:
  struct Candidate {
    InterfaceAddress address;
    std::string network{};
    std::set<HostIndex> awaited{};
    std::map<HostIndex, std::string> failures{};

    [[nodiscard]] bool proven() const { return awaited.empty() && failures.empty(); }
  };
  using Candidates = std::vector<Candidate>;

  void add_candidates(const Facts& facts, const std::optional<NetworkRule>& rule, bool one_machine);
  [[nodiscard]] std::set<HostIndex> witnesses_for(std::uint32_t node) const;
  void rank_candidates(const HostFacts& facts);

  const Plan& plan_;
  bool every_pair_;
  std::map<HostIndex, std::uint32_t> node_of_host_;
  std::vector<Candidates> nodes_;  ///< Best first.
  std::vector<Unreachable> unfit_;
  std::size_t results_awaited_ = 0;
  std::size_t nodes_without_best_ = 0;
  std::size_t nodes_without_any_ = 0;
  Instant all_have_one_since_;
};

}  // namespace trun
