// What the stand-ins for libcuda and libnccl share. Both end the process at any misuse.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>

#pragma GCC visibility push(default)
namespace stand_in {

void require(bool condition, const char* rule);
void require_context();

/// The memory behind a device pointer, which itself cannot be read.
[[nodiscard]] std::byte* behind(const void* device_pointer, std::size_t bytes);

/// `work` runs only when the stream is asked about, again and again until it returns true.
void enqueue(CUstream stream, std::function<bool()> work);

}  // namespace stand_in
#pragma GCC visibility pop
