#include "worker/loader/permutation.hpp"

namespace trun::loader {
namespace {

// A Feistel network on a small grid favours some orders; a Fisher-Yates shuffle does not.
constexpr std::uint64_t table_count_max = 65536;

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

}  // namespace trun::loader
