// The data with which the benchmark checks results.
#pragma once

#include "worker/bench/memory.hpp"

namespace trun::bench {

/// Test data whose reduction is exact in any order, in every type and for any number of ranks.
/// It repeats with a prime period, so that a piece in the wrong place shows.
class Pattern {
 public:
  struct Recipe {
    std::uint8_t type;
    std::uint8_t op;
    int ranks;
    std::uint32_t seed;
  };

  /// Returns what `rank` contributes.
  [[nodiscard]] static Pattern of_rank(const Recipe& recipe, int rank);
  /// Returns the reduction over all ranks.
  [[nodiscard]] static Pattern of_all(const Recipe& recipe);

  void fill(Memory& memory, std::byte* buffer, std::size_t count) const;
  /// Returns how many of `count` elements differ from the pattern's from element `first` on.
  [[nodiscard]] std::uint64_t count_wrong(Memory& memory, const std::byte* buffer,
                                          std::size_t count, std::size_t first = 0) const;

 private:
  Pattern(std::uint8_t type, const std::function<double(std::uint32_t)>& value_at,
          double tolerance);
  /// Returns whole periods that start at element `first`, as many as are worth one copy.
  [[nodiscard]] std::vector<std::byte> tile(std::size_t count, std::size_t first) const;

  std::uint8_t type_;
  std::size_t element_bytes_;
  double tolerance_;
  std::vector<std::byte> period_;
};

}  // namespace trun::bench
