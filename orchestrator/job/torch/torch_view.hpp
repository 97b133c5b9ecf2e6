// What the launcher knows of the ranks' process groups.
#pragma once

#include "orchestrator/plan/plan.hpp"
#include "transport/protocol/agent/torch.hpp"

namespace trun {

/// Ranks have the job's numbers here.
struct TorchView {
  using GroupId = std::size_t;

  struct Group {
    std::string label;  ///< This is like "the default group".
    std::vector<Rank> members;
  };
  struct Member {
    enum class Sight : std::uint8_t {
      never,   ///< It has no hook, or has not joined a group yet.
      silent,  ///< Its groups are as it last listed them.
      moving,  ///< Its groups are out of date.
      listed,
    };
    Sight sight = Sight::never;
    std::map<GroupId, TorchGroup> groups{};
    std::int64_t answered_at = 0;
    std::string frames{};
  };

  std::vector<Group> groups;
  std::vector<Member> ranks;
};

}  // namespace trun
