// Shared memory for the ranks of one host.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "base/descriptor.hpp"
#include "worker/links/link.hpp"

namespace trun {

inline constexpr std::size_t cache_line_bytes = 64;

/// Memory that the ranks of one host share, with a futex for each to sleep on. It has no name in
/// any file system, so nothing is left of it after SIGKILL, and the size of /dev/shm does not
/// matter.
class HostMemory {
 public:
  /// Creates a new, empty file, which other processes of this user open by `path_of` while it is
  /// open here.
  [[nodiscard]] static Descriptor create(std::uint64_t mark);
  [[nodiscard]] static std::string path_of(const Descriptor& file);

  /// Every rank gives the same `local_count` and `bytes`. Returns null if the file cannot be
  /// reached or lacks the mark, as when ranks are in separate containers. Pages cost nothing until
  /// they are used.
  [[nodiscard]] static std::unique_ptr<HostMemory> map(const std::string& path, std::uint64_t mark,
                                                       std::uint32_t local_index,
                                                       std::uint32_t local_count,
                                                       std::size_t bytes);
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory();

  [[nodiscard]] std::byte* data() const { return data_; }

  /// Call this after a write that another rank may be waiting for.
  void notify() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (header_->sleepers.load(std::memory_order_relaxed) != 0) wake_sleepers();
  }

  /// Sleeps until one of `neighbours` calls `notify`, unless `ready` holds first. Returns what
  /// `ready` gave.
  bool sleep(std::span<const std::uint32_t> neighbours, Duration limit,
             const std::function<bool()>& ready) const;

 private:
  struct alignas(cache_line_bytes) Header {
    std::uint64_t mark;
    std::atomic<std::uint32_t> sleepers;
  };
  /// A rank's futex is zero while it is awake. Otherwise it holds the awaited local index plus one,
  /// or `anyone`.
  using Futex = std::atomic<std::uint32_t>;
  static constexpr std::uint32_t anyone = UINT32_MAX;

  HostMemory() = default;
  void wake_sleepers() const;

  Header* header_ = nullptr;
  std::span<Futex> futexes_;
  std::byte* data_ = nullptr;
  std::size_t mapped_bytes_ = 0;
  std::uint32_t local_index_ = 0;
};

}  // namespace trun
