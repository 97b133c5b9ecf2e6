// A libcuda with STAND_IN_GPUS devices, whose memory is on the host.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "tests/stand_ins/gpu.hpp"

namespace {

// Makes an address that no process can map, so host code that touches device memory crashes.
constexpr CUdeviceptr device_bit = CUdeviceptr{1} << 62;

bool started = false;
thread_local std::vector<CUcontext> contexts;
std::map<CUdeviceptr, std::vector<std::byte>> allocations;
std::map<CUstream, std::deque<std::function<bool()>>> streams;

int device_count() {
  if (const char* given = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string_view mask = given;
    return mask.empty() ? 0 : static_cast<int>(std::ranges::count(mask, ',')) + 1;
  }
  const char* count = std::getenv("STAND_IN_GPUS");
  return count != nullptr ? std::atoi(count) : 0;
}

bool is_allocated(CUdeviceptr address, std::size_t bytes) {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return false;
  return address + bytes <= std::prev(after)->first + std::prev(after)->second.size();
}

}  // namespace

void stand_in::require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "stand-in: broken rule: %s\n", rule);
  std::abort();
}

void stand_in::require_context() { require(!contexts.empty(), "a context must be current"); }

std::byte* stand_in::behind(const void* device_pointer, std::size_t bytes) {
  const auto address = reinterpret_cast<CUdeviceptr>(device_pointer);
  require(is_allocated(address, bytes), "a buffer must lie in device memory");
  return std::bit_cast<std::byte*>(address & ~device_bit);
}

void stand_in::enqueue(CUstream stream, std::function<bool()> work) {
  streams[stream].push_back(std::move(work));
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned /*flags*/) {
  started = true;
  return device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "the stand-in has no such device";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  stand_in::require(started, "cuInit comes first");
  *count = device_count();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  stand_in::require(started, "cuInit comes first");
  *device = index;
  return index < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, static_cast<std::size_t>(size), "Stand-in GPU");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = std::bit_cast<CUcontext>(std::ptrdiff_t{device} + 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  stand_in::require_context();
  *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute /*attribute*/, CUdeviceptr address) {
  if (!is_allocated(address, 1)) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<unsigned*>(data) = CU_MEMORYTYPE_DEVICE;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  stand_in::require_context();
  auto& queue = streams[stream];
  while (!queue.empty() && queue.front()()) queue.pop_front();
  return queue.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  stand_in::require(streams[stream].empty(), "a wait for NCCL must not block");
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  static std::size_t last = 100;
  *stream = std::bit_cast<CUstream>(++last);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  stand_in::require_context();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  std::vector<std::byte> memory(bytes);
  *address = reinterpret_cast<CUdeviceptr>(memory.data()) | device_bit;
  allocations[*address] = std::move(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  return allocations.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  std::memcpy(stand_in::behind(std::bit_cast<void*>(to), bytes), from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  std::memcpy(to, stand_in::behind(std::bit_cast<void*>(from), bytes), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  stand_in::enqueue(stream, [=] {
    return cuMemcpyHtoD(to, stand_in::behind(std::bit_cast<void*>(from), bytes), bytes) ==
           CUDA_SUCCESS;
  });
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
