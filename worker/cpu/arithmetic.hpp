// The element-wise operations of reductions.
#pragma once

#include "worker/core/operation.hpp"

namespace trun::worker {

/// A reduction on one type, with the widest vectors that this CPU has. Sizes are in bytes.
/// Integers wrap, and a NaN wins in `min` and `max`.
class Arithmetic {
 public:
  explicit Arithmetic(const Operation& operation);

  /// `out` may be `a` or `b`. Nothing needs to be aligned.
  void combine(std::byte* out, const std::byte* a, const std::byte* b, std::size_t bytes) const {
    combine_(out, a, b, bytes);
  }
  /// Turns the sum into the average, if that is the operation. Call it once all ranks are combined.
  void finish(Bytes result, std::uint32_t ranks) const {
    if (divide_ != nullptr) divide_(result, ranks);
  }
  [[nodiscard]] std::size_t element_bytes() const { return element_bytes_; }

  using Combine = void (*)(std::byte*, const std::byte*, const std::byte*, std::size_t);
  using Divide = void (*)(Bytes, std::uint32_t);

 private:
  Combine combine_;
  Divide divide_;
  std::size_t element_bytes_;
};

}  // namespace trun::worker
