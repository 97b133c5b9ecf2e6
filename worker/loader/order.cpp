#include "worker/loader/order.hpp"

#include <algorithm>

namespace trun::loader {

EpochOrder::EpochOrder(const DataSet& data, std::uint64_t round_bytes, std::uint64_t seed,
                       std::uint64_t epoch)
    : blocks_(order_of_parts(seed, epoch, data.block_count())) {
  // Rounds are equal, because a small last one would hold the records of only a few blocks.
  const std::uint64_t rounds =
      std::max<std::uint64_t>((data.bytes() + round_bytes - 1) / round_bytes, 1);
  const std::uint64_t bytes_each = data.bytes() / rounds + 1;
  std::uint64_t bytes = 0;
  std::uint64_t next_start = 0;
  for (std::uint64_t at = 0; at < data.block_count(); ++at) {
    if (bytes >= next_start) {
      starts_.push_back(at);
      next_start = (bytes / bytes_each + 1) * bytes_each;
    }
    const Block block = data.locate(blocks_(at)).block;
    bytes += block.end - block.begin;
  }
  starts_.push_back(data.block_count());
}

std::vector<std::uint64_t> EpochOrder::blocks_of(std::uint64_t round) const {
  std::vector<std::uint64_t> blocks;
  for (std::uint64_t at = starts_[round]; at < starts_[round + 1]; ++at) {
    blocks.push_back(blocks_(at));
  }
  std::ranges::sort(blocks);
  return blocks;
}

}  // namespace trun::loader
