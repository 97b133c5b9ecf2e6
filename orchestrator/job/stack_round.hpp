// Collects the ranks' stacks from the hosts, and compares them.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "orchestrator/job/status.hpp"
#include "orchestrator/plan/plan.hpp"

namespace trun {

/// One gathering of all running ranks' stacks.
class StackRound {
 public:
  /// `plan` must outlive this.
  StackRound(const Plan& plan, std::set<HostIndex> hosts, Instant now);

  void receive(HostIndex host, std::vector<RankStack> stacks);
  void give_up(HostIndex host) { awaited_.erase(host); }
  [[nodiscard]] bool is_over(Instant now) const { return awaited_.empty() || now >= deadline_; }

  /// Puts equal stacks together, and the rarest first.
  [[nodiscard]] std::string report(std::span<const RankStatus> ranks) const;

  struct Odd {
    std::vector<Rank> ranks;
    std::string frames;
  };
  /// Returns the ranks with the rarest stack, if that is rarer than another.
  [[nodiscard]] std::optional<Odd> odd_ranks() const;

 private:
  struct Group {
    std::vector<Rank> ranks;
    std::string source;
    std::string frames;
  };
  [[nodiscard]] std::vector<Group> groups() const;
  [[nodiscard]] std::string describe_tool_failure() const;

  const Plan& plan_;
  std::set<HostIndex> awaited_;
  Instant deadline_;
  std::map<std::pair<std::string, std::string>, std::set<Rank>> ranks_by_stack_;
  std::map<Rank, std::string> tool_failures_;
};

}  // namespace trun
