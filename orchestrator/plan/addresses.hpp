// Chooses a network address for each host of a plan.
#pragma once

#include <map>
#include <set>

#include "orchestrator/plan/planner.hpp"
#include "transport/io/ip_address.hpp"

namespace trun {

/// The value of `--network`, which is a block of addresses or an interface's name.
struct NetworkRule {
  std::string text;

  /// Throws UsageError if the text is neither.
  [[nodiscard]] static NetworkRule parse(std::string_view text);
  [[nodiscard]] bool matches(const InterfaceAddress& address) const;
  /// Returns the error for a host on which no address matches.
  [[nodiscard]] Error mismatch(const Facts& facts) const;
  TRUN_FIELDS(text)
};

/// Returns the nodes that test `node`'s addresses. Those are its two neighbours on either side in a
/// ring, and the first node. Every node tests the first. Up to 6 nodes that covers every pair, and
/// beyond that it takes fewer than 6 tests for each node.
[[nodiscard]] std::vector<std::uint32_t> witnesses_of(std::uint32_t node, std::uint32_t node_count);

/// Chooses the address at which each node's ranks are reached, from the results of probes.
class AddressChoice {
 public:
  struct Unreachable {
    HostIndex host;
    Error problem;
  };

  /// `plan` must outlive this. With `every_pair`, all nodes test each other.
  AddressChoice(const Plan& plan, const HostFacts& facts, const std::optional<NetworkRule>& rule,
                bool every_pair = false);

  /// Returns what each host is to probe.
  [[nodiscard]] std::map<HostIndex, Probe> probes() const;
  /// Throws ProtocolError for a result that was not asked for.
  void record(HostIndex witness, const ProbeResult& result, Instant now);
  [[nodiscard]] bool settled(Instant now) const;

  /// Returns the nodes that have no usable address. Call it once the choice has settled.
  [[nodiscard]] std::vector<Unreachable> problems() const;
  /// Returns each node's address, which is empty for a node that has a problem.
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
  std::vector<Candidates> nodes_;  ///< Each node's best candidate comes first.
  std::vector<Unreachable> unfit_;
  std::size_t results_awaited_ = 0;
  std::size_t nodes_without_best_ = 0;
  std::size_t nodes_without_any_ = 0;
  Instant all_have_one_since_;
};

}  // namespace trun
