// Links through shared memory.
#pragma once

#include "worker/links/host_memory.hpp"

namespace trun {

/// A link to a rank on the same host: a ring buffer each way.
class MemoryLink final : public Link {
 public:
  /// A ring takes this much beyond its capacity.
  static constexpr std::size_t overhead_bytes = 2 * cache_line_bytes;

  /// `out` and `in` point into `memory`, which must outlive this. `capacity` is a power of two.
  MemoryLink(Rank peer, std::uint32_t local_index, const HostMemory& memory, std::byte* out,
             std::byte* in, std::size_t capacity);

  [[nodiscard]] std::size_t write(ConstBytes bytes) override;
  [[nodiscard]] std::size_t read(Bytes bytes) override;
  void add_wakeups(short event, Wakeups& wakeups) const override;

 private:
  struct Ring {
    alignas(cache_line_bytes) std::atomic<std::uint64_t> written;
    alignas(cache_line_bytes) std::atomic<std::uint64_t> read;

    std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
  };
  static_assert(sizeof(Ring) == overhead_bytes);

  [[nodiscard]] std::size_t piece(std::uint64_t position, std::size_t available,
                                  std::size_t wanted) const;

  std::uint32_t local_index_;
  const HostMemory& memory_;
  Ring& out_;
  Ring& in_;
  std::size_t capacity_;
};

}  // namespace trun
