#include "gpu/loaded/cuda_driver.hpp"

#include <array>
#include <atomic>

namespace trun {
namespace {

constexpr const char* driver_name = "libcuda.so.1";

CudaDriver load() {
  void* handle = ::dlopen(driver_name, RTLD_NOW);
  if (handle == nullptr) {
    throw Error(exit_status::host, "no NVIDIA driver: " + std::string(::dlerror()));
  }
  CudaDriver driver{{handle, driver_name}};
  driver.check(driver.init(0), "the NVIDIA driver does not start");
  return driver;
}

}  // namespace

const CudaDriver& CudaDriver::get() {
  static const CudaDriver* const driver = new CudaDriver(load());  // Used until the very exit.
  return *driver;
}

bool CudaDriver::is_loaded() {
  static std::atomic<bool> loaded = false;
  if (!loaded && ::dlopen(driver_name, RTLD_NOW | RTLD_NOLOAD) != nullptr) loaded = true;
  return loaded;
}

void CudaDriver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  error_string(result, &text);
  throw Error(exit_status::host, formatted("{}: {} (CUDA error {})", action,
                                           text != nullptr ? text : "?", static_cast<int>(result)));
}

CudaContext::CudaContext(int index) {
  const std::string action = formatted("cannot use GPU {}", index);
  driver_.check(driver_.device(&device_, index), action);
  driver_.check(driver_.retain_context(&context_, device_), action);
}

std::string CudaContext::device_name() const {
  std::array<char, 256> name{};
  driver_.device_name(name.data(), name.size() - 1, device_);
  return name.data();
}

CudaContext::Scope::Scope(const CudaContext& context) : driver_(context.driver_) {
  driver_.check(driver_.push_context(context.context_), "cannot use the GPU");
}

CudaContext::Scope::~Scope() {
  CUcontext popped = nullptr;
  driver_.pop_context(&popped);
}

}  // namespace trun
