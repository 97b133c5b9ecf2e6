#include "gpu/loaded/cuda_driver.hpp"

#include <link.h>

#include <array>
#include <atomic>

namespace trun {
namespace {

constexpr const char* driver_name = "libcuda.so.1";

CudaDriver load() {
  void* handle = ::dlopen(driver_name, RTLD_NOW);
  if (handle == nullptr) {
    throw Error(ErrorCode::system, "no NVIDIA driver: " + std::string(::dlerror()));
  }
  CudaDriver driver{{handle, driver_name}};
  driver.check(driver.init(0), "the NVIDIA driver does not start");
  return driver;
}

std::uint64_t libraries_ever_loaded() {
  std::uint64_t count = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* result) {
        *static_cast<std::uint64_t*>(result) = first->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

}  // namespace

const CudaDriver& CudaDriver::get() {
  // This is never freed, because it is used until the process exits.
  static const CudaDriver* const driver = new CudaDriver(load());
  return *driver;
}

bool CudaDriver::is_loaded() {
  static std::atomic<bool> loaded = false;
  if (loaded) return true;
  // A search for a library that is not loaded reads folders, which takes longer than a small
  // collective. So it is repeated only after the program has loaded some library.
  static std::atomic<std::uint64_t> loads_at_search = 0;
  const std::uint64_t loads = libraries_ever_loaded();
  if (loads == loads_at_search) return false;
  if (::dlopen(driver_name, RTLD_NOW | RTLD_NOLOAD) != nullptr) loaded = true;
  loads_at_search = loads;
  return loaded;
}

void CudaDriver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  error_string(result, &text);
  throw Error(ErrorCode::device, formatted("{}: {} (CUDA error {})", action,
                                           text != nullptr ? text : "?", static_cast<int>(result)));
}

bool CudaDriver::is_done(CUresult state) const {
  if (state == CUDA_ERROR_NOT_READY) return false;
  check(state, "the GPU failed");
  return true;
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

CudaEvent::CudaEvent() {
  driver_.check(driver_.create_event(&event_, CU_EVENT_DISABLE_TIMING), "cannot make a CUDA event");
}

CudaEvent::~CudaEvent() { driver_.destroy_event(event_); }

void CudaEvent::record(CUstream stream) {
  driver_.check(driver_.record_event(event_, stream), "cannot use the stream");
}

bool CudaEvent::has_fired() const { return driver_.is_done(driver_.query_event(event_)); }

void CudaEvent::order(CUstream earlier, CUstream later) {
  record(earlier);
  driver_.check(driver_.await_event(later, event_, 0), "cannot use the stream");
}

}  // namespace trun
