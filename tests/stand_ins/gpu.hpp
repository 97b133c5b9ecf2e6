// What the stand-ins for libcuda and libnccl share. Both end the process at any misuse.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <mutex>

#pragma GCC visibility push(default)
namespace stand_in {

void require(bool condition, const char* rule);
void require_context();

/// The memory behind a device pointer, which itself cannot be read.
[[nodiscard]] std::byte* behind(const void* device_pointer, std::size_t bytes);

/// Every call of both libraries holds this, and so does the work on streams.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// When its turn comes, `work` runs again and again until it returns true. A graph runs a copy.
void enqueue(CUstream stream, std::function<bool()> work);

}  // namespace stand_in
#pragma GCC visibility pop
