#pragma once

#include "worker/core/device.hpp"
#include "worker/core/own_gpu.hpp"
#include "worker/cpu/cpu_backend.hpp"

namespace trun::worker {

struct Settings {
  trun_backend backend = TRUN_BACKEND_AUTO;
  std::optional<Duration> timeout;
  std::function<bool()> interrupted;
  std::string python_path;
};

/// A Worker, behind the C ABI. Its calls throw Fault. A fault that leaves ranks out of step breaks
/// it: the links close, so that no other rank waits for it, and every later call repeats the fault.
class Core {
 public:
  explicit Core(Settings settings);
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
  void run(const Request& request, std::optional<Duration> timeout);

  /// Tells the launcher how far this rank came. For a process that exits without closing.
  void take_leave() { supervisor_.close(nullptr); }

 private:
  Core(Settings settings, const std::optional<RankIdentity>& identity);
  void join(const Settings& settings);
  void prepare(std::optional<Duration> timeout);
  /// The exception in flight as a Fault, explained by the launcher where that helps.
  [[nodiscard]] Fault current_fault();
  [[noreturn]] void break_with(const Fault& fault);

  RankIdentity identity_;
  std::optional<Duration> timeout_;
  Supervisor supervisor_;
  std::optional<OwnGpu> gpu_;
  Roster roster_;
  std::optional<std::string> reason_for_cpu_;
  std::unique_ptr<CpuBackend> cpu_;
  std::unique_ptr<Device> device_;
  std::optional<Fault> broken_;
};

}  // namespace trun::worker
