// The random permutation behind the loader's order.
#pragma once

#include <span>
#include <vector>

#include "worker/loader/hash.hpp"

namespace trun::loader {

/// A seeded permutation of 0 to count - 1, in bounded memory, so that a rank pays only for the
/// records that it reads. It is part of the compatibility promise.
class Permutation {
 public:
  Permutation(std::uint64_t count, std::uint64_t key);

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::uint64_t operator()(std::uint64_t index) const;
  /// Does the same for a run of indices, several times as fast.
  void fill(std::uint64_t first, std::span<std::uint64_t> results) const;

 private:
  void encipher(std::span<std::uint64_t> values) const;

  std::uint64_t count_;
  std::vector<std::uint16_t> table_;
  unsigned column_bits_ = 0;
  std::uint64_t rows_ = 0;
  std::array<std::array<std::uint64_t, 2>, 3> keys_{};
};

}  // namespace trun::loader
