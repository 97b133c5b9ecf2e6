// The CUDA driver, which is loaded at run time so that libtrun also works without one.
#pragma once

#include <cuda.h>

#include "gpu/loaded/library.hpp"

namespace trun {

/// The host's own libcuda.
struct CudaDriver {
  /// Loads and starts it on first use. Throws Error with what is wrong.
  [[nodiscard]] static const CudaDriver& get();
  [[nodiscard]] static bool is_loaded();

  /// Throws Error unless `result` is success.
  void check(CUresult result, std::string_view action) const;

  /// Takes the result of a query. Throws Error if the GPU has failed.
  [[nodiscard]] bool is_done(CUresult state) const;

  Library library;
  TRUN_BIND(init, cuInit);
  TRUN_BIND(error_string, cuGetErrorString);
  TRUN_BIND(device_count, cuDeviceGetCount);
  TRUN_BIND(device, cuDeviceGet);
  TRUN_BIND(device_name, cuDeviceGetName);
  TRUN_BIND(retain_context, cuDevicePrimaryCtxRetain);
  TRUN_BIND(push_context, cuCtxPushCurrent);
  TRUN_BIND(pop_context, cuCtxPopCurrent);
  TRUN_BIND(pointer_attribute, cuPointerGetAttribute);
  TRUN_BIND(query_stream, cuStreamQuery);
  TRUN_BIND(await_stream, cuStreamSynchronize);
  TRUN_BIND(create_stream, cuStreamCreate);
  TRUN_BIND(destroy_stream, cuStreamDestroy);
  TRUN_BIND(query_capture, cuStreamIsCapturing);
  TRUN_BIND(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  TRUN_BIND(create_event, cuEventCreate);
  TRUN_BIND(destroy_event, cuEventDestroy);
  TRUN_BIND(query_event, cuEventQuery);
  TRUN_BIND(record_event, cuEventRecord);
  TRUN_BIND(await_event, cuStreamWaitEvent);
  TRUN_BIND(allocate, cuMemAlloc);
  TRUN_BIND(free, cuMemFree);
  TRUN_BIND(copy_to_device, cuMemcpyHtoD);
  TRUN_BIND(copy_on_device, cuMemcpyDtoDAsync);
  TRUN_BIND(copy_to_host, cuMemcpyDtoH);
};

/// A GPU's primary context, the one that the CUDA runtime and PyTorch use. It is never released,
/// because that would cost the next user of the GPU its memory or a second of set-up.
class CudaContext {
 public:
  /// The constructor throws Error if the GPU cannot be used.
  explicit CudaContext(int index);

  /// Makes the context current, and restores the caller's at its end.
  class Scope {
   public:
    explicit Scope(const CudaContext& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const CudaDriver& driver_;
  };

  [[nodiscard]] const CudaDriver& driver() const { return driver_; }
  [[nodiscard]] std::string device_name() const;

 private:
  const CudaDriver& driver_ = CudaDriver::get();
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

/// Marks a place in a stream. Its calls need a current context, and throw Error.
class CudaEvent {
 public:
  CudaEvent();
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent();

  void record(CUstream stream);
  [[nodiscard]] bool has_fired() const;
  /// Makes later work on `later` wait for the work that is on `earlier` now.
  void order(CUstream earlier, CUstream later);

 private:
  const CudaDriver& driver_ = CudaDriver::get();
  CUevent event_ = nullptr;
};

}  // namespace trun
