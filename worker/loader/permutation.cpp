#include "worker/loader/permutation.hpp"

#include <algorithm>

namespace trun::loader {
namespace {

// A Feistel network on a small grid favours some orders; a Fisher-Yates shuffle does not.
constexpr std::uint64_t table_count_max = 65536;

/// Returns a uniform number from 0 to limit - 1.
std::uint64_t below(std::uint64_t limit, std::uint64_t random) {
  return static_cast<std::uint64_t>(static_cast<unsigned __int128>(random) * limit >> 64);
}

}  // namespace

Permutation::Permutation(std::uint64_t count, std::uint64_t key) : count_(count) {
  const auto draw = [&key] { return scramble(key += golden_ratio); };
  if (count <= table_count_max) {
    table_.resize(count);
    for (std::uint64_t index = 0; index < count; ++index) {
      const std::uint64_t other = below(index + 1, draw());
      table_[index] = table_[other];
      table_[other] = static_cast<std::uint16_t>(index);
    }
    return;
  }
  column_bits_ = static_cast<unsigned>(std::bit_width(count - 1)) / 2;
  rows_ = ((count - 1) >> column_bits_) + 1;
  for (auto& pair : keys_) pair = {draw(), draw()};
}

std::uint64_t Permutation::operator()(std::uint64_t index) const {
  fill(index, {&index, 1});
  return index;
}

void Permutation::fill(std::uint64_t first, std::span<std::uint64_t> results) const {
  for (std::uint64_t& result : results) result = table_.empty() ? first++ : table_[first++];
  if (!table_.empty()) return;
  encipher(results);
  for (std::uint64_t& result : results) {
    while (result >= count_) encipher({&result, 1});
  }
}

/// Applies a Feistel network on a grid of rows and columns that is barely larger than the count.
void Permutation::encipher(std::span<std::uint64_t> values) const {
  const unsigned bits = column_bits_;
  const std::uint64_t rows = rows_;
  const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
  for (const auto [column_key, row_key] : keys_) {
    for (std::uint64_t& value : values) {
      const std::uint64_t column = (value ^ scramble((value >> bits) + column_key)) & mask;
      const std::uint64_t row = (value >> bits) + below(rows, scramble(column + row_key));
      // This is modulo `rows`, without a branch.
      value = std::min(row, row - rows) << bits | column;
    }
  }
}

}  // namespace trun::loader
