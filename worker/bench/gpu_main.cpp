// The dynamic program that `trun bench` runs on a GPU.
#include "worker/bench/memory.hpp"

#if TRUN_WITH_NCCL
#include "base/descriptor.hpp"
#include "gpu/loaded/cuda_driver.hpp"
#include "gpu/loaded/nccl_library.hpp"

namespace trun::bench {
namespace {

class GpuMemory final : public Memory {
 public:
  explicit GpuMemory(int device) : context_(device) {}

  [[nodiscard]] std::string name() const override { return context_.device_name(); }
  [[nodiscard]] std::string library() const override {
    return "NCCL " + NcclLibrary::load("").version_text();
  }

  Buffer allocate(std::size_t bytes) override {
    CUdeviceptr address = 0;
    driver_.check(driver_.allocate(&address, std::max<std::size_t>(bytes, 1)),
                  formatted("cannot allocate {} on the GPU; lower -e", format_bytes(bytes)));
    return {std::bit_cast<std::byte*>(address),
            [this](std::byte* start) { driver_.free(on_gpu(start)); }};
  }
  void write(std::byte* to, ConstBytes from) override {
    driver_.check(driver_.copy_to_device(on_gpu(to), from.data(), from.size()),
                  "cannot copy to the GPU");
    driver_.check(driver_.await_stream(nullptr), "cannot copy to the GPU");
  }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    driver_.check(driver_.copy_on_device(on_gpu(to), on_gpu(from), bytes, nullptr),
                  "cannot copy on the GPU");
    driver_.check(driver_.await_stream(nullptr), "cannot copy on the GPU");
  }
  void read(Bytes to, const std::byte* from) override {
    driver_.check(driver_.copy_to_host(to.data(), on_gpu(from), to.size()),
                  "cannot copy from the GPU");
  }

 private:
  static CUdeviceptr on_gpu(const std::byte* pointer) {
    return std::bit_cast<CUdeviceptr>(pointer);
  }

  CudaContext context_;
  CudaContext::Scope scope_{context_};
  const CudaDriver& driver_ = context_.driver();
};

int print_nccl_version() {
  try {
    write_all(1, NcclLibrary::load("").version_text() + "\n");
    return 0;
  } catch (const Error&) {
    return 1;
  }
}

}  // namespace
}  // namespace trun::bench

/// With any argument, it prints the version of the host's NCCL instead, for `trun check`.
int main(int argc, char** /*argv*/) {
  if (argc > 1) return trun::bench::print_nccl_version();
  return trun::bench::run_rank(
      [](int device) { return std::make_unique<trun::bench::GpuMemory>(device); });
}
#else
int main(int argc, char** /*argv*/) { return argc > 1 ? 1 : trun::bench::run_rank({}); }
#endif
