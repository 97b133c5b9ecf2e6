#pragma once

#include "transport/descriptor.hpp"
#include "worker/pool/settings.hpp"

namespace trun::pool {

/// Tells a worker when it has run or leaked enough to be replaced.
class Wear {
 public:
  explicit Wear(const Settings& settings);

  /// Call it after each task. It says on stderr which limit on memory was passed.
  [[nodiscard]] bool is_worn_out();

 private:
  [[nodiscard]] bool passes(std::uint64_t bytes, std::uint64_t limit, const char* flag) const;
  [[nodiscard]] std::uint64_t resident_bytes() const;
  /// Zero when it is not the time to ask.
  [[nodiscard]] std::uint64_t gpu_bytes();

  Settings settings_;
  std::uint64_t tasks_ = 0;
  Descriptor memory_file_;
  Instant born_ = Clock::now();
  Clock::duration spent_asking_{};
  bool has_warned_ = false;
};

}  // namespace trun::pool
