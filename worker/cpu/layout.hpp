// The layout of the memory that a host's ranks share.
#pragma once

#include <algorithm>

#include "worker/cpu/agreement.hpp"
#include "worker/links/memory_link.hpp"

namespace trun::worker {

/// Data up to this size can travel with the agreement that opens a collective.
inline constexpr std::size_t fused_bytes_max = std::size_t{32} << 10;
/// At most this much of a large allreduce is in shared memory at once, for each rank.
inline constexpr std::size_t chunk_bytes_max = std::size_t{4} << 20;

/// A rank's call. A small one shares a cache line with its sequence number.
struct alignas(cache_line_bytes) CallHeader {
  std::atomic<std::uint64_t> sequence;
  Operation operation;
  alignas(32) std::array<std::byte, fused_bytes_max> data;
};

/// What hosts exchange in the handshake, and what a host's first rank tells the others after it.
struct Summary {
  Agreement agreement;
  std::uint64_t bytes = 0;
  std::array<std::byte, fused_bytes_max> data;
};

/// What one rank writes in its host's memory, for the others to read.
struct alignas(4096) SharedSlot {
  /// The two are used in turn, because a rank can be one collective ahead of another, but never
  /// two.
  std::array<CallHeader, 2> headers;
  alignas(cache_line_bytes) std::atomic<std::uint64_t> summary_sequence;
  Summary summary;
  alignas(cache_line_bytes) std::atomic<std::uint64_t> steps;
  alignas(4096) std::array<std::byte, chunk_bytes_max> chunk;
};

/// A host's memory holds a SharedSlot for each rank, then a ring for each pair, direction and
/// traffic.
struct Layout {
  std::size_t local_count;

  /// Rings shrink as their number grows, so that an alltoall touches about 64 MiB at most.
  [[nodiscard]] std::size_t ring_capacity() const {
    return std::clamp(std::bit_floor((std::size_t{64} << 20) / (local_count * local_count)),
                      std::size_t{8} << 10, std::size_t{512} << 10);
  }
  [[nodiscard]] std::size_t ring_offset(std::size_t from, std::size_t to, Traffic traffic) const {
    const std::size_t index = (from * local_count + to) * 2 + static_cast<std::size_t>(traffic);
    return local_count * sizeof(SharedSlot) +
           index * (ring_capacity() + MemoryLink::overhead_bytes);
  }
  [[nodiscard]] std::size_t bytes() const {
    return ring_offset(local_count, 0, Traffic::collective);
  }
};

}  // namespace trun::worker
