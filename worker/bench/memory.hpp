// Lets the benchmark run on host memory or on a GPU's.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "worker/links/link.hpp"

namespace trun::bench {

/// Where a benchmark's buffers live. Calls throw Error.
class Memory {
 public:
  using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  /// Returns "CPU", or the GPU's model.
  [[nodiscard]] virtual std::string name() const = 0;
  /// Returns a text like "NCCL 2.28.9", or an empty one on the CPU.
  [[nodiscard]] virtual std::string library() const = 0;
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) = 0;
  virtual void write(std::byte* to, ConstBytes from) = 0;
  /// Both ranges are in this memory, and apart.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void read(Bytes to, const std::byte* from) = 0;
};

/// Runs a rank of `trun bench`. `gpu_memory` is empty in a program that cannot use a GPU.
int run_rank(const std::function<std::unique_ptr<Memory>(int device)>& gpu_memory);

}  // namespace trun::bench
