// Which seeds a simulation runs. TRUN_SEEDS=FIRST-LAST chooses others than the usual ones.
#pragma once

#include <cstdint>

#include "base/process.hpp"
#include "base/text.hpp"

namespace trun::sim {

struct Seeds {
  explicit Seeds(std::uint64_t usual_count) {
    const std::string chosen = environment_value("TRUN_SEEDS");
    const auto ends = split(chosen, '-');
    first = parse_unsigned(ends.front()).value_or(1);
    last = parse_unsigned(ends.back()).value_or(usual_count);
    are_usual = chosen.empty();
  }

  std::uint64_t first;
  std::uint64_t last;
  bool are_usual;
};

}  // namespace trun::sim
