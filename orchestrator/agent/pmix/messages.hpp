// The protocol between an agent and its PMIx helper, on the helper's stdin. Ranks are numbered as
// their world numbers them.
#pragma once

#include <variant>

#include "transport/protocol/rank.hpp"
#include "transport/protocol/wire.hpp"

namespace trun::pmix {

inline constexpr std::string_view helper_argument = "--pmix-helper";
/// The agent passes the sockets of admitted callers to this descriptor of the helper's.
inline constexpr int callers_descriptor = 3;

/// This comes first, and is answered by Ready.
struct World {
  std::string name{};  ///< This is PMIx's namespace.
  std::vector<std::uint32_t> ranks_per_host{};
  Rank first_rank{};     ///< This host's ranks begin here.
  std::string folder{};  ///< PMIx and the ranks keep their files here.
  TRUN_FIELDS(name, ranks_per_host, first_rank, folder)
};

/// Callers may be passed from now on.
struct Ready {
  TRUN_FIELDS()
};

/// All of the host's ranks are in a fence. The answer is a Fence with the data of all hosts.
struct Fence {
  std::string data{};
  TRUN_FIELDS(data)
};

struct Initialized {
  Rank rank{};
  TRUN_FIELDS(rank)
};

/// The agent sends this back, and only then may the rank go on to exit.
struct Finalized {
  Rank rank{};
  TRUN_FIELDS(rank)
};

struct Aborted {
  Rank rank{};
  std::int32_t code = 1;
  TRUN_FIELDS(rank, code)
};

/// A rank has got an error from a call that trun does not serve.
struct Refused {
  std::string feature{};
  TRUN_FIELDS(feature)
};

/// Open MPI 5 gives its own error messages to the launcher, instead of printing them.
struct Logged {
  Rank rank{};
  std::string text{};
  TRUN_FIELDS(rank, text)
};

using ToHelper = std::variant<World, Fence, Finalized>;
using FromHelper = std::variant<Ready, Fence, Initialized, Finalized, Aborted, Refused, Logged>;

}  // namespace trun::pmix
