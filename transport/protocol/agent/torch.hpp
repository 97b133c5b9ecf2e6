// The messages that tell how far the ranks' PyTorch collectives have come. Times count nanoseconds
// on the calendar clock of the rank's host.
#pragma once

#include "transport/protocol/agent/gpu.hpp"
#include "transport/protocol/rank.hpp"

namespace trun {

/// A rank of the host has imported PyTorch, so it is worth asking.
struct TorchSeen {
  TRUN_FIELDS()
};

/// It is answered by TorchStates. A rank that has stood still lists its groups unasked.
struct AskTorch {
  std::uint64_t round = 0;
  bool wants_groups = false;
  bool wants_times = false;
  TRUN_FIELDS(round, wants_groups, wants_times)
};

struct TorchCall {
  std::string operation{};
  std::string sizes{};  ///< This is empty if ranks may differ in them.
  std::uint64_t sequence = 0;
  std::int64_t began = 0;
  TRUN_FIELDS(operation, sizes, sequence, began)
};

/// One process group as one of its members sees it.
struct TorchGroup {
  std::string name{};
  std::string description{};
  std::vector<std::uint32_t>
      runs{};  ///< Each run of members has its first, its step and its count.
  bool uses_p2p = false;
  std::optional<TorchCall> latest{};
  std::optional<TorchCall> open{};  ///< This is the first call that has not finished.
  // These are the recent calls. Equal calls have equal kinds, and one that moves little has 0.
  std::vector<std::uint64_t> sequences{};
  std::vector<std::int64_t> times{};
  std::vector<std::uint32_t> kinds{};
  TRUN_FIELDS(name, description, runs, uses_p2p, latest, open, sequences, times, kinds)
};

struct TorchState {
  Rank rank{};
  bool is_silent = false;      ///< It has not answered, as when it holds the GIL or is stopped.
  std::uint64_t finished = 0;  ///< This changes whenever a collective finishes.
  std::optional<std::vector<TorchGroup>> groups{};
  std::string frames{};  ///< A rank that is in no collective may have its stack here.
  std::int64_t asked_at = 0;
  std::int64_t answered_at = 0;
  std::int64_t held = 0;  ///< The answer has waited this long for the host's other ranks.
  TRUN_FIELDS(rank, is_silent, finished, groups, frames, asked_at, answered_at, held)
};

struct TorchStates {
  std::uint64_t round = 0;
  std::vector<TorchState> ranks{};
  TRUN_FIELDS(round, ranks)
};

/// Asks why a host may be slow, and is answered by GpuHealth.
struct AskGpuHealth {
  TRUN_FIELDS()
};

struct GpuHealth {
  std::vector<Gpu> gpus{};
  TRUN_FIELDS(gpus)
};

}  // namespace trun
