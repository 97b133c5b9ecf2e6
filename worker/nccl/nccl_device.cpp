// The NCCL back end, which runs collectives on GPU memory.
#include "worker/core/status.hpp"
#include "worker/nccl/polling.hpp"
#include "worker/nccl/process_exit.hpp"
#include "worker/nccl/queued_calls.hpp"

namespace trun::worker {
namespace {

class NcclDevice final : public Device {
 public:
  NcclDevice(DeviceSettings settings, NcclLibrary nccl, Supervisor& supervisor)
      : settings_(std::move(settings)),
        gpu_{CudaContext(settings_.index.value()), std::move(nccl)},
        supervisor_(supervisor),
        communicators_(gpu_, identity().rank, identity().world_size) {}

  ~NcclDevice() override {
    if (queued_) queued_->stop(nullptr);  // A rank that is failing tells its own cause.
    abort(Error(ErrorCode::peer, settings_.who + " has closed its Worker"));
    if (is_connected_) forget_at_exit(*this);
    if (own_stream_ != nullptr) driver_.destroy_stream(own_stream_);
  }

  std::string make_id() override {
    const CudaContext::Scope scope(gpu_.context);
    ncclUniqueId id{};
    gpu_.nccl.check(gpu_.nccl.unique_id(&id));
    return {id.internal, sizeof id.internal};
  }

  void connect(const std::map<Members, std::string>& ids) override {
    communicators_.connect(
        ids, [this](Duration waited) { supervisor_.still_waiting(waited, std::nullopt); });
    supervisor_.resumed();
    is_connected_ = true;
    end_at_exit(*this, [this] {
      if (queued_) queued_->stop(nullptr);
    });
  }

  [[nodiscard]] bool connects(const Members& members) const override {
    return communicators_.connects(members);
  }

  void* lend_communicator() override {
    queued().stop_asking_nccl();
    has_unlisted_work_ = true;
    return communicators_.of_all_ranks();
  }

  void run(const BufferCall& given) override {
    const CudaContext::Scope scope(gpu_.context);
    const BufferCall request = on_launch_stream(given);
    auto* const stream = static_cast<CUstream>(request.stream);
    event().record(stream);
    const Communicators::Look look = [this](Duration waited) {
      supervisor_.note_gpu_arrived(event().has_fired());
      supervisor_.still_waiting(waited, std::nullopt);
    };
    communicators_.enqueue(request, look);
    await([&] { return driver_.is_done(driver_.query_stream(stream)); }, look);
    supervisor_.resumed();
  }

  void queue(const BufferCall& given, std::optional<Duration> timeout) override {
    const CudaContext::Scope scope(gpu_.context);
    const BufferCall request = on_launch_stream(given);
    if (is_capturing_graph(request.stream)) {
      has_unlisted_work_ = true;  // The call runs whenever the graph is launched.
      communicators_.enqueue(request, check_interrupt_);
    } else {
      queued().enqueue(request, timeout, check_interrupt_);
    }
    if (given.stream != request.stream) order(request.stream, given.stream);
    if (given.output_stream != nullptr) order(request.stream, given.output_stream);
  }

  void synchronize(void* stream, std::optional<Duration> timeout,
                   std::optional<Duration> usual) override {
    const CudaContext::Scope scope(gpu_.context);
    if (has_unlisted_work_) queued().follow_stream(static_cast<CUstream>(stream), usual);
    if (!queued_) return;
    if (timeout) queued_->restart_timeouts(*timeout);
    await([this] { return queued_->are_done(); }, check_interrupt_);
  }

  void check_queued_calls() override { communicators_.throw_if_ended(); }

  void finish() noexcept override {
    if (is_ended_) return;
    try {
      const CudaContext::Scope scope(gpu_.context);
      // At exit, the program's callback for interrupts may be gone.
      await([this] { return !queued_ || queued_->are_done(); }, [](Duration /*waited*/) {});
    } catch (const std::exception& thrown) {
      if (queued_) fail_at_exit(as_error(thrown));
      return abort(as_error(thrown));
    }
    is_ended_ = true;
    if (queued_) queued_->stop(nullptr);
    communicators_.close();
  }

  void abort(const Error& cause) noexcept override {
    is_ended_ = true;
    if (queued_) queued_->stop(&cause);
    communicators_.abort(cause);
  }

 private:
  [[nodiscard]] RankIdentity identity() const {
    return settings_.identity.value_or(RankIdentity{});
  }

  QueuedCalls& queued() {
    return queued_ ? *queued_ : queued_.emplace(settings_, gpu_.context, communicators_);
  }
  CudaEvent& event() { return event_ ? *event_ : event_.emplace(); }
  void order(void* earlier, void* later) {
    event().order(static_cast<CUstream>(earlier), static_cast<CUstream>(later));
  }

  /// Returns the request with a stream that NCCL can use, and on which both buffers are ready.
  BufferCall on_launch_stream(BufferCall request) {
    if (request.output_stream != nullptr) order(request.output_stream, request.stream);
    if (request.stream != CU_STREAM_PER_THREAD) return request;
    // NCCL launches from a thread of its own, for which this handle means another stream.
    if (own_stream_ == nullptr) {
      driver_.check(driver_.create_stream(&own_stream_, CU_STREAM_NON_BLOCKING),
                    "cannot make a CUDA stream");
    }
    order(request.stream, own_stream_);
    request.stream = own_stream_;
    return request;
  }

  void await(const std::function<bool()>& is_done, const Communicators::Look& look) {
    poll_until(
        [&] {
          // An error ends NCCL's kernels too, so it is asked after the stream.
          const bool has_ended = is_done();
          communicators_.check_for_errors();
          return has_ended;
        },
        look);
  }

  DeviceSettings settings_;
  NcclOnGpu gpu_;
  const CudaDriver& driver_ = gpu_.context.driver();
  Supervisor& supervisor_;
  const Communicators::Look check_interrupt_ = [this](Duration /*waited*/) {
    supervisor_.check_interrupt();
  };
  Communicators communicators_;
  std::optional<QueuedCalls> queued_;
  /// NCCL's work may come from a graph or from the program's own calls.
  bool has_unlisted_work_ = false;
  bool is_connected_ = false;
  bool is_ended_ = false;
  CUstream own_stream_ = nullptr;
  std::optional<CudaEvent> event_;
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

bool is_capturing_graph(void* stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return CudaDriver::is_loaded() &&
         CudaDriver::get().query_capture(static_cast<CUstream>(stream), &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::optional<int> other_gpu_holding(const void* pointer, int own) {
  if (!CudaDriver::is_loaded()) return std::nullopt;
  const CudaDriver& driver = CudaDriver::get();
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  int index = own;
  const CUresult result =
      driver.pointer_attribute(&index, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  if (result != CUDA_SUCCESS || index == own || !is_gpu_memory(pointer)) return std::nullopt;
  // Managed memory can be used from any GPU.
  unsigned is_managed = 0;
  driver.pointer_attribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
  return is_managed == 0 ? std::optional(index) : std::nullopt;
}

std::unique_ptr<Device> open_device(const DeviceSettings& settings, Supervisor& supervisor) {
  std::vector<std::string> lacking;
  const auto attempt = [&lacking](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      lacking.emplace_back(error.what());
    }
  };
  attempt([] { static_cast<void>(CudaDriver::get()); });
  if (!settings.index) lacking.emplace_back("no GPU is visible to the rank");
  std::unique_ptr<Device> device;
  attempt([&] {
    NcclLibrary nccl = NcclLibrary::load(settings.python_path);
    if (lacking.empty())
      device = std::make_unique<NcclDevice>(settings, std::move(nccl), supervisor);
  });
  if (!device) throw Error(ErrorCode::device, join(lacking, "\n"));
  return device;
}

}  // namespace trun::worker
