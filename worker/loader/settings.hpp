#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "worker/include/trun/loader.h"
#include "worker/loader/limits.hpp"

namespace trun::loader {

/// A caller's options, checked.
struct Settings {
  std::vector<std::string> patterns{};
  std::uint64_t batch_size = 1;
  std::uint64_t seed = 0;
  std::uint64_t round_bytes = round_bytes_default;
  trun_tail tail = TRUN_TAIL_PAD;
  trun_format format = TRUN_FORMAT_AUTO;
  trun_parquet_reader parquet{};
  std::function<bool()> interrupted{};

  [[nodiscard]] std::uint64_t block_bytes() const {
    return std::max<std::uint64_t>(round_bytes / blocks_per_round, 1);
  }
};

}  // namespace trun::loader
