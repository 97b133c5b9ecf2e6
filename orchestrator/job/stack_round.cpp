#include "orchestrator/job/stack_round.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

// An agent gives its debuggers 20 seconds.
constexpr Duration answer_wait = 25s;

}  // namespace

StackRound::StackRound(const Plan& plan, std::set<HostIndex> hosts, Instant now)
    : plan_(plan), awaited_(std::move(hosts)), deadline_(now + answer_wait) {}

void StackRound::receive(HostIndex host, std::vector<RankStack> stacks) {
  if (!awaited_.contains(host)) return;
  awaited_.erase(host);
  for (RankStack& stack : stacks) {
    if (!stack.tool_failure.empty()) tool_failures_[stack.rank] = std::move(stack.tool_failure);
    ranks_by_stack_[{std::move(stack.source), std::move(stack.frames)}].insert(stack.rank);
  }
}

std::vector<StackRound::Group> StackRound::groups() const {
  std::vector<Group> all;
  for (const auto& [stack, ranks] : ranks_by_stack_) {
    Group& group =
        all.emplace_back(Group{{ranks.begin(), ranks.end()}, printable(stack.first), ""});
    for (const std::string_view line : split(trim(stack.second), '\n'))
      group.frames += "\n  " + printable(line);
  }
  std::ranges::sort(all, {}, [](const Group& group) {
    return std::pair(group.ranks.size(), group.ranks.front());
  });
  return all;
}

std::string StackRound::report(std::span<const RankStatus> ranks) const {
  std::vector<std::string> blocks;
  std::set<Rank> shown;
  bool has_frames = false;
  for (const auto& [members, source, frames] : groups()) {
    blocks.push_back(formatted("{} (from {}):{}\n", plan_.describe(members), source, frames));
    shown.insert(members.begin(), members.end());
    has_frames = has_frames || source != "/proc";
  }
  for (const bool ended : {false, true}) {
    std::vector<Rank> rest;
    for (Rank rank{}; rank < ranks.size(); ++rank) {
      if (!shown.contains(rank) && has_ended(ranks[rank].state) == ended) rest.push_back(rank);
    }
    if (rest.empty()) continue;
    blocks.push_back(
        formatted("{}: {}\n", plan_.describe(rest), ended ? "ended" : "no answer from the host"));
  }
  if (!tool_failures_.empty()) {
    blocks.push_back(describe_tool_failure());
  } else if (!has_frames && !shown.empty()) {
    blocks.emplace_back(
        "For whole stacks, install py-spy or gdb on the hosts; they need permission to attach\n"
        "(sysctl kernel.yama.ptrace_scope=0).\n");
  }
  return join(blocks, "\n");
}

/// The tools' words name pids, so they differ. The first rank's stand for all.
std::string StackRound::describe_tool_failure() const {
  std::vector<Rank> ranks;
  ranks.reserve(tool_failures_.size());
  for (const auto& [rank, failure] : tool_failures_) ranks.push_back(rank);
  std::string text = formatted("There is no whole stack of {}:\n", plan_.describe(ranks));
  for (const std::string_view line : split(tool_failures_.begin()->second, '\n')) {
    text += formatted("  {}\n", printable(line, 500));
  }
  return text;
}

std::optional<StackRound::Odd> StackRound::odd_ranks() const {
  std::vector<Group> all = groups();
  if (all.empty() || all.front().ranks.size() == all.back().ranks.size()) return std::nullopt;
  return Odd{std::move(all.front().ranks), std::move(all.front().frames)};
}

}  // namespace trun
