// Asks nvidia-smi for a host's GPUs and their health.
#pragma once

#include "gpu/health.hpp"
#include "gpu/nvidia_smi.hpp"
#include "transport/io/command_stream.hpp"

namespace trun {

/// Runs the queries for the list, health and processes side by side. Only the list's can fail.
class GpuSurvey {
 public:
  struct Result {
    std::vector<Gpu> gpus{};
    std::string failure{};  ///< If nvidia-smi failed or hung, this says how.
    /// A host may have the tool without any GPU. This is set if the failure itself rules that out.
    bool is_driver_at_fault = false;
    std::vector<nvidia_smi::Process> processes{};
  };

  /// `tool` is nvidia-smi. `done` runs once, from the loop, unless this is destroyed first.
  GpuSurvey(EventLoop& loop, Command tool, Duration limit, std::function<void(Result)> done);

 private:
  std::unique_ptr<Capture> run(std::vector<std::string> arguments,
                               std::function<void(Capture::Result)> take);
  void ask_for_health();
  void finish_if_done();

  EventLoop& loop_;
  Command tool_;
  Duration limit_;
  std::function<void(Result)> done_;
  HealthQuery health_;
  std::unique_ptr<Capture> list_capture_;
  std::unique_ptr<Capture> health_capture_;
  std::unique_ptr<Capture> processes_capture_;
  std::optional<std::string> processes_answer_;
  std::optional<Capture::Result> list_answer_;
  std::optional<std::string> health_answer_;
};

}  // namespace trun
