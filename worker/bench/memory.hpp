#pragma once

#include <functional>
#include <memory>
#include <string>

#include "transport/links/link.hpp"

namespace trun::bench {

/// Where a benchmark's buffers live. Calls throw Error.
class Memory {
 public:
  using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  /// "CPU", or the GPU's model.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) = 0;
  virtual void write(std::byte* to, ConstBytes from) = 0;
  virtual void read(Bytes to, const std::byte* from) = 0;
};

/// A rank of `trun bench`. `gpu_memory` is empty in a program that cannot use a GPU.
int run_rank(const std::function<std::unique_ptr<Memory>(int device)>& gpu_memory);

}  // namespace trun::bench
