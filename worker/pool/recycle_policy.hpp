// Implements `--recycle-after`, `--max-rss` and `--max-gpu-memory`.
#pragma once

#include "base/descriptor.hpp"
#include "worker/pool/settings.hpp"

namespace trun::pool {

/// Tells a worker when it has run or leaked enough to be replaced.
class RecyclePolicy {
 public:
  explicit RecyclePolicy(const PoolSettings& settings);

  /// Call it after each task. It says on stderr which limit on memory was passed.
  [[nodiscard]] bool is_due();

 private:
  [[nodiscard]] bool passes(std::uint64_t bytes, std::uint64_t limit, const char* flag) const;
  [[nodiscard]] std::uint64_t resident_bytes() const;
  /// Returns zero if nvidia-smi has lately taken too much time to be asked again.
  [[nodiscard]] std::uint64_t gpu_bytes();

  PoolSettings settings_;
  std::uint64_t tasks_ = 0;
  Descriptor memory_file_;
  Instant born_ = Clock::now();
  Clock::duration spent_asking_{};
  bool has_warned_ = false;
};

}  // namespace trun::pool
