#include <sched.h>

#include <cstring>
#include <thread>

#include "gpu/loaded/cuda_driver.hpp"
#include "gpu/loaded/nccl_library.hpp"
#include "worker/core/device.hpp"

namespace trun::worker {
namespace {

// The stream is polled, because a dead peer would hang a blocking wait for ever. A sleep between
// polls costs under 1% once a call has lasted this long.
constexpr Duration busy_time = 20ms;
constexpr std::chrono::microseconds poll_interval{100};
constexpr Duration look_interval = 20ms;
constexpr Duration finalize_wait = 10s;

static_assert(static_cast<int>(ncclBfloat16) == TRUN_BFLOAT16 &&
              static_cast<int>(ncclAvg) == TRUN_AVG);

class NcclDevice final : public Device {
 public:
  NcclDevice(int index, NcclLibrary nccl, Supervisor& supervisor)
      : context_(index), nccl_(std::move(nccl)), supervisor_(supervisor) {}

  ~NcclDevice() override {
    if (communicator_ != nullptr) nccl_.abort(communicator_);
  }

  std::string make_id() override {
    ncclUniqueId id{};
    check(nccl_.unique_id(&id));
    return {id.internal, sizeof id.internal};
  }

  void connect(const std::string& id, Rank rank, std::uint32_t world_size) override {
    world_size_ = static_cast<int>(world_size);
    ncclUniqueId unique{};
    id.copy(unique.internal, sizeof unique.internal);
    in_context([&] {
      ncclConfig_t config = NcclLibrary::non_blocking();
      check(nccl_.init(&communicator_, world_size_, unique, static_cast<int>(rank), &config));
      wait_until([this] { return is_idle(); });
    });
  }

  void run(const Request& request) override {
    in_context([&] {
      enqueue(request);
      // Until NCCL is idle, the work may not even be on the stream.
      wait_until([&] { return is_idle() && is_done(static_cast<CUstream>(request.stream)); });
    });
  }

  void finish() noexcept override {
    ncclResult_t state = nccl_.finalize(communicator_);
    const Instant deadline = Clock::now() + finalize_wait;
    while (state == ncclInProgress && Clock::now() < deadline) {
      std::this_thread::sleep_for(poll_interval);
      if (nccl_.async_error(communicator_, &state) != ncclSuccess) return;
    }
    if (state == ncclSuccess) nccl_.destroy(std::exchange(communicator_, nullptr));
  }

 private:
  void in_context(const std::function<void()>& action) const {
    try {
      const CudaContext::Scope scope(context_);
      action();
    } catch (const AgentGone&) {
      throw;
    } catch (const Error& error) {
      throw DeviceError{error.what()};
    }
  }

  void enqueue(const Request& request) const {
    const auto& [operation, input, output, to, from, its_stream] = request;
    auto* const stream = static_cast<cudaStream_t>(its_stream);
    const auto type = static_cast<ncclDataType_t>(operation.type);
    const auto op = static_cast<ncclRedOp_t>(operation.op);
    const auto root = static_cast<int>(operation.root);
    const std::size_t count = operation.count;
    switch (operation.kind) {
      case Kind::allreduce:
        return check(nccl_.allreduce(input, output, count, type, op, communicator_, stream));
      case Kind::broadcast:
        return check(nccl_.broadcast(input != nullptr ? input : output, output, count, type, root,
                                     communicator_, stream));
      case Kind::reduce:
        return check(nccl_.reduce(input, output, count, type, op, root, communicator_, stream));
      case Kind::allgather:
        return check(nccl_.allgather(input, output, count, type, communicator_, stream));
      case Kind::reduce_scatter:
        return check(nccl_.reduce_scatter(input, output, count, type, op, communicator_, stream));
      default:
        return enqueue_messages(request);
    }
  }

  void enqueue_messages(const Request& request) const {
    const Operation& operation = request.operation;
    auto* const stream = static_cast<cudaStream_t>(request.stream);
    const auto type = static_cast<ncclDataType_t>(operation.type);
    ncclResult_t result = ncclSuccess;
    const auto send = [&](std::size_t offset, int peer) {
      if (result != ncclSuccess && result != ncclInProgress) return;
      result =
          nccl_.send(request.input + offset, operation.count, type, peer, communicator_, stream);
    };
    const auto recv = [&](std::size_t offset, int peer) {
      if (result != ncclSuccess && result != ncclInProgress) return;
      result =
          nccl_.recv(request.output + offset, operation.count, type, peer, communicator_, stream);
    };
    check(nccl_.group_start());
    if (operation.sends()) send(0, static_cast<int>(request.to));
    if (operation.receives()) recv(0, static_cast<int>(request.from));
    for (int peer = 0; operation.kind == Kind::alltoall && peer < world_size_; ++peer) {
      send(operation.bytes() * static_cast<std::size_t>(peer), peer);
      recv(operation.bytes() * static_cast<std::size_t>(peer), peer);
    }
    // Ended even after an error, or the thread's next use of NCCL would join this group.
    const ncclResult_t ended = nccl_.group_end();
    check(result);
    check(ended);
  }

  [[nodiscard]] bool is_idle() const {
    ncclResult_t state = ncclSuccess;
    check(nccl_.async_error(communicator_, &state));
    check(state);
    return state == ncclSuccess;
  }

  [[nodiscard]] bool is_done(CUstream stream) const {
    const CUresult state = context_.driver().query_stream(stream);
    if (state == CUDA_ERROR_NOT_READY) return false;
    context_.driver().check(state, "the GPU failed");
    return true;
  }

  void wait_until(const std::function<bool()>& done) const {
    const Instant began = Clock::now();
    for (Instant last_look = began; !done();) {
      const Instant now = Clock::now();
      if (now - began < busy_time) {
        ::sched_yield();
      } else {
        std::this_thread::sleep_for(poll_interval);
      }
      if (now - last_look < look_interval) continue;
      last_look = now;
      supervisor_.still_waiting(elapsed(began, now), std::nullopt);
    }
    supervisor_.resumed();
  }

  void check(ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    const std::string detail = printable(trim(nccl_.last_error(nullptr)), 500);
    throw DeviceError{formatted("NCCL failed: {}{}{}", nccl_.error_string(result),
                                detail.empty() ? "" : ": ", detail)};
  }

  CudaContext context_;
  NcclLibrary nccl_;
  Supervisor& supervisor_;
  ncclComm_t communicator_ = nullptr;
  int world_size_ = 1;
};

}  // namespace

int count_gpus() {
  try {
    int count = 0;
    return CudaDriver::get().device_count(&count) == CUDA_SUCCESS ? count : 0;
  } catch (const Error&) {
    return 0;
  }
}

bool is_gpu_memory(const void* pointer) {
  unsigned type = 0;
  return CudaDriver::is_loaded() &&
         CudaDriver::get().pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                             reinterpret_cast<CUdeviceptr>(pointer)) ==
             CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE;
}

std::unique_ptr<Device> open_device(std::optional<int> index, const std::string& python_path,
                                    Supervisor& supervisor) {
  std::vector<std::string> lacking;
  const auto attempt = [&lacking](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      lacking.emplace_back(error.what());
    }
  };
  attempt([] { static_cast<void>(CudaDriver::get()); });
  if (!index) lacking.emplace_back("no GPU is visible to the rank");
  std::unique_ptr<Device> device;
  attempt([&] {
    NcclLibrary nccl = NcclLibrary::load(python_path);
    if (lacking.empty()) device = std::make_unique<NcclDevice>(*index, std::move(nccl), supervisor);
  });
  if (!device) throw DeviceError{join(lacking, "\n")};
  return device;
}

}  // namespace trun::worker
