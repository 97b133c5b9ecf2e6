// Finds out whether all ranks have made the same call.
#pragma once

#include "worker/core/operation.hpp"

namespace trun::worker {

/// What some ranks have called: the first two different operations among them. It travels as it
/// lies in memory.
struct Agreement {
  struct Side {
    Operation operation;
    Rank first{};
    std::uint32_t ranks = 0;
  };
  std::array<Side, 2> sides{};

  void add(const Side& some) {
    for (Side& side : sides) {
      if (side.ranks == 0) {
        side = some;
        return;
      }
      if (side.operation == some.operation) {
        side.ranks += some.ranks;
        return;
      }
    }
  }
  void add(const Agreement& later) {
    for (const Side& side : later.sides) add(side);
  }
  [[nodiscard]] bool holds() const { return sides[1].ranks == 0; }
};

}  // namespace trun::worker
