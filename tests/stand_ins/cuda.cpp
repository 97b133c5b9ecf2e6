// A libcuda with STAND_IN_GPUS devices, whose memory is on the host. A thread runs the streams.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/quiet_thread.hpp"
#include "tests/stand_ins/gpu.hpp"

using stand_in::lock;

namespace {

using Queue = std::deque<std::function<bool()>>;

// Makes an address that no process can map, so host code that touches device memory crashes.
constexpr CUdeviceptr device_bit = CUdeviceptr{1} << 62;

struct Allocation {
  std::vector<std::byte> bytes;
  int device;
};

struct Driver {
  std::recursive_mutex mutex;
  bool is_started = false;
  std::size_t last_handle = 100;
  std::map<CUdeviceptr, Allocation> allocations;
  std::map<CUstream, Queue> streams;
  std::map<CUstream, Queue> captures;
  std::map<void*, Queue> graphs;
  std::map<CUevent, std::shared_ptr<bool>> events;  ///< Each is set when its stream comes to it.
};
// The thread runs until the process is gone, so this is never destroyed.
Driver& driver = *new Driver;  // NOLINT(cert-err58-cpp,bugprone-throwing-static-initialization)
// The driver may be called from exit handlers, which run after a thread's destructors.
thread_local std::array<CUcontext, 16> contexts{};
thread_local std::size_t context_depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <class Handle>
CUresult make(Handle* handle) {
  const auto held = lock();
  stand_in::require_context();
  ++driver.last_handle;
  *handle = std::bit_cast<Handle>(driver.last_handle);
  return CUDA_SUCCESS;
}

/// The per-thread handle means another stream on each thread, and the default stream has two.
CUstream resolved(CUstream stream) {
  thread_local int own_stream = 0;
  if (stream == CU_STREAM_PER_THREAD) return reinterpret_cast<CUstream>(&own_stream);
  return stream == nullptr ? CU_STREAM_LEGACY : stream;
}

void advance_streams() {
  const auto held = lock();
  for (auto& [stream, queue] : driver.streams) {
    while (!queue.empty() && queue.front()()) queue.pop_front();
  }
}

void require_no_capture() {
  stand_in::require(driver.captures.empty() || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
                    "a query must not spoil a capture");
}

int device_count() {
  if (const char* given = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string_view mask = given;
    if (mask.starts_with("MIG-")) return 1;  // CUDA shows a process only one such device.
    return mask.empty() ? 0 : static_cast<int>(std::ranges::count(mask, ',')) + 1;
  }
  const char* count = std::getenv("STAND_IN_GPUS");
  return count != nullptr ? std::stoi(count) : 0;
}

const Allocation* allocation_at(CUdeviceptr address, std::size_t bytes) {
  const auto after = driver.allocations.upper_bound(address);
  if (after == driver.allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address + bytes <= start + allocation.bytes.size() ? &allocation : nullptr;
}

}  // namespace

std::unique_lock<std::recursive_mutex> stand_in::lock() { return std::unique_lock(driver.mutex); }

void stand_in::require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "stand-in: broken rule: %s\n", rule);
  std::abort();
}

void stand_in::require_context() { require(context_depth > 0, "a context must be current"); }

std::byte* stand_in::behind(const void* device_pointer, std::size_t bytes) {
  const auto held = lock();
  const auto address = reinterpret_cast<CUdeviceptr>(device_pointer);
  require(allocation_at(address, bytes) != nullptr, "a buffer must lie in device memory");
  return std::bit_cast<std::byte*>(address & ~device_bit);
}

void stand_in::enqueue(CUstream stream, std::function<bool()> work) {
  const auto held = lock();
  auto& queues = driver.captures.contains(resolved(stream)) ? driver.captures : driver.streams;
  queues[resolved(stream)].push_back(std::move(work));
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned /*flags*/) {
  const auto held = lock();
  if (!driver.is_started) {
    trun::start_quiet_thread([] {
      for (;; std::this_thread::sleep_for(std::chrono::milliseconds(5))) advance_streams();
    }).detach();
  }
  driver.is_started = true;
  return device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "the stand-in has no such device";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  stand_in::require(driver.is_started, "cuInit comes first");
  *count = device_count();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  stand_in::require(driver.is_started, "cuInit comes first");
  *device = index;
  return index < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, static_cast<std::size_t>(size), "Stand-in GPU");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (!driver.is_started) return CUDA_ERROR_NOT_INITIALIZED;
  *context = std::bit_cast<CUcontext>(std::ptrdiff_t{device} + 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.at(context_depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  stand_in::require_context();
  *context = contexts.at(--context_depth);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto held = lock();
  const Allocation* allocation = allocation_at(address, 1);
  if (allocation == nullptr) return CUDA_ERROR_INVALID_VALUE;
  int& value = *static_cast<int*>(data);
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    value = CU_MEMORYTYPE_DEVICE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    value = allocation->device;
  } else {
    stand_in::require(attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED, "the attribute must be known");
    value = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) { return make(stream); }
CUresult cuStreamDestroy(CUstream /*stream*/) { return CUDA_SUCCESS; }

CUresult cuStreamQuery(CUstream stream) {
  const auto held = lock();
  stand_in::require_context();
  require_no_capture();
  advance_streams();
  return driver.streams[resolved(stream)].empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  while (cuStreamQuery(stream) != CUDA_SUCCESS) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  stand_in::enqueue(stream, [=, is_done = std::shared_ptr<std::atomic<bool>>()]() mutable {
    if (is_done) return is_done->load();
    is_done = std::make_shared<std::atomic<bool>>(false);
    trun::start_quiet_thread([=] {
      function(argument);
      *is_done = true;
    }).detach();
    return false;
  });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) { return make(event); }

CUresult cuEventDestroy(CUevent event) {
  const auto held = lock();
  driver.events.erase(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto held = lock();
  const auto is_set = std::make_shared<bool>(false);
  driver.events[event] = is_set;
  stand_in::enqueue(stream, [is_set] { return *is_set = true; });
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  const auto held = lock();
  require_no_capture();
  advance_streams();
  return !driver.events.contains(event) || *driver.events[event] ? CUDA_SUCCESS
                                                                 : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const auto held = lock();
  stand_in::enqueue(stream, [is_set = driver.events.at(event)] { return *is_set; });
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  const auto held = lock();
  driver.captures[resolved(stream)] = {};
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const auto held = lock();
  *status = driver.captures.contains(resolved(stream)) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                       : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const auto held = lock();
  make(graph);
  driver.graphs[*graph] = std::move(driver.captures.extract(resolved(stream)).mapped());
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* runnable, CUgraph graph, unsigned long long /*flags*/) {
  const auto held = lock();
  make(runnable);
  driver.graphs[*runnable] = driver.graphs.at(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  const auto held = lock();
  for (const auto& work : driver.graphs.at(runnable)) stand_in::enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  const auto held = lock();
  return driver.graphs.erase(graph) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
  return cuGraphDestroy(reinterpret_cast<CUgraph>(runnable));
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  const auto held = lock();
  stand_in::require_context();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  std::vector<std::byte> memory(bytes);
  *address = reinterpret_cast<CUdeviceptr>(memory.data()) | device_bit;
  const auto device =
      static_cast<int>(std::bit_cast<std::ptrdiff_t>(contexts.at(context_depth - 1)) - 1);
  driver.allocations[*address] = {std::move(memory), device};
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const auto held = lock();
  return driver.allocations.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  const auto held = lock();
  std::memcpy(stand_in::behind(std::bit_cast<void*>(to), bytes), from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  const auto held = lock();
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
