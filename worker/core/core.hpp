// The implementation of a Worker, which joins the other ranks and runs collectives with them.
#pragma once

#include "worker/core/gpu_backend.hpp"
#include "worker/core/own_gpu.hpp"

namespace trun::worker {

struct WorkerSettings {
  trun_backend backend = TRUN_BACKEND_AUTO;
  std::optional<Duration> timeout;
  std::function<bool()> interrupted;
  std::string python_path;
};

/// A Worker, behind the C ABI. Its calls throw Error. An error that leaves the ranks out of step
/// breaks the Worker: its links close, so that no other rank waits for it, and every later call
/// repeats the error.
class Core {
 public:
  explicit Core(WorkerSettings settings);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  [[nodiscard]] const RankIdentity& identity() const { return identity_; }
  [[nodiscard]] const std::optional<OwnGpu>& gpu() const { return gpu_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] std::optional<Duration> timeout() const { return timeout_; }
  [[nodiscard]] bool uses_nccl() const { return !reason_for_cpu_; }

  std::vector<std::string> meet(Signature signature, std::string payload,
                                std::optional<Duration> timeout);
  /// Throws unless every rank's bytes are equal.
  void require_equal(const std::vector<std::string>& values);
  void run(const BufferCall& request, std::optional<Duration> timeout);
  /// Puts a call on GPU memory on its stream, without an agreement or a wait.
  void queue(const BufferCall& request, std::optional<Duration> timeout);
  void synchronize(void* stream, std::optional<Duration> timeout);
  [[nodiscard]] void* nccl_communicator();
  /// Makes the destructor wait for nothing.
  void abandon();

  /// Tells the launcher how far this rank came. A process that exits without closing its Worker
  /// calls this.
  void report_exit() { supervisor_.close(nullptr); }

 private:
  Core(WorkerSettings settings, const std::optional<RankIdentity>& identity);
  void join(const WorkerSettings& settings, const std::optional<RankIdentity>& identity);
  void require_nccl(const std::string& call, std::string_view remedy) const;
  /// Throws UsageError unless NCCL can take the request's buffers.
  void require_own_gpu(const BufferCall& request) const;
  /// This is null until NCCL is loaded.
  [[nodiscard]] Device* device() const { return nccl_ ? nccl_->device() : nullptr; }
  /// Breaks the Worker if `action` throws.
  void or_break(const auto& action);
  void prepare(std::optional<Duration> timeout);
  /// Asks the launcher for the cause of a lost link or of a GPU's error. Other errors stay as they
  /// are.
  [[nodiscard]] Error explain(const Error& error);
  [[noreturn]] void report_and_throw(const Error& error);
  [[noreturn]] void break_with(const std::exception& thrown);

  RankIdentity identity_;
  std::optional<Duration> timeout_;
  Supervisor supervisor_;
  std::optional<OwnGpu> gpu_;
  Roster roster_;
  std::optional<std::string> reason_for_cpu_;
  std::unique_ptr<CpuBackend> cpu_;
  std::unique_ptr<GpuBackend> nccl_;
  std::optional<Error> broken_;
};

}  // namespace trun::worker
