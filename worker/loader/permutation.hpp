#pragma once

#include <vector>

#include "worker/loader/hash.hpp"

namespace trun::loader {

/// A seeded permutation of 0 to count - 1, in bounded memory, so that a rank pays only for the
/// records that it reads. It is part of the compatibility promise.
class Permutation {
 public:
  Permutation(std::uint64_t count, std::uint64_t key);

  [[nodiscard]] std::uint64_t operator()(std::uint64_t index) const {
    if (!table_.empty()) return table_[index];
    do {
      index = encipher(index);
    } while (index >= count_);
    return index;
  }

 private:
  /// Uniform in 0 to limit - 1.
  static std::uint64_t below(std::uint64_t limit, std::uint64_t random) {
    return static_cast<std::uint64_t>(static_cast<unsigned __int128>(random) * limit >> 64);
  }

  /// A Feistel network on a grid of rows and columns that is barely larger than the count.
  [[nodiscard]] std::uint64_t encipher(std::uint64_t index) const {
    const std::uint64_t mask = (std::uint64_t{1} << column_bits_) - 1;
    std::uint64_t row = index >> column_bits_;
    std::uint64_t column = index & mask;
    for (const auto& [column_key, row_key] : keys_) {
      column ^= scramble(row + column_key) & mask;
      row += below(rows_, scramble(column + row_key));
      row -= row >= rows_ ? rows_ : 0;
    }
    return row << column_bits_ | column;
  }

  std::uint64_t count_;
  std::vector<std::uint16_t> table_;
  unsigned column_bits_ = 0;
  std::uint64_t rows_ = 0;
  std::array<std::array<std::uint64_t, 2>, 3> keys_{};
};

}  // namespace trun::loader
