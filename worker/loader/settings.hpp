// The settings of a loader.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "worker/include/trun/loader.h"
#include "worker/loader/limits.hpp"

namespace trun::loader {

/// How tokens are cut into records. Sizes count tokens, except for the header's.
struct TokenWindows {
  std::string type{};  ///< This is in NumPy's notation, such as <u2. It is empty if not given.
  std::uint64_t window = 0;
  std::uint64_t stride = 0;
  std::uint64_t header_bytes = 0;
};

/// A caller's options, checked.
struct LoaderSettings {
  std::vector<std::string> patterns{};
  std::uint64_t batch_size = 1;
  std::uint64_t seed = 0;
  std::uint64_t round_bytes = round_bytes_default;
  trun_tail tail = TRUN_TAIL_PAD;
  trun_format format = TRUN_FORMAT_AUTO;
  trun_parquet_reader parquet{};
  std::function<bool()> interrupted{};
  trun_quoting quoting = TRUN_QUOTING_AUTO;
  std::optional<std::uint64_t> skip_rows{};
  TokenWindows tokens{};

  [[nodiscard]] std::uint64_t block_bytes() const {
    return std::max<std::uint64_t>(round_bytes / blocks_per_round, 1);
  }
};

}  // namespace trun::loader
