// An agent's part in sharing its host with other jobs.
#pragma once

#include "orchestrator/agent/inspect/gpu_survey.hpp"
#include "orchestrator/agent/inspect/use_watch.hpp"
#include "orchestrator/agent/send_to_launcher.hpp"

namespace trun {

/// Holds the job's claims and ticket, and reports who else uses the host.
class Sharing {
 public:
  /// `survey` and `environment` must outlive this.
  Sharing(EventLoop& loop, const Survey& survey, const Environment& environment,
          SendToLauncher send);

  /// Returns the use for the Facts of a host with these GPUs.
  [[nodiscard]] HostUse survey_use(const GpuSurvey::Result& found);
  void receive(const HoldClaims& order);
  void receive(const Announce& order);
  void receive(AskUse question);
  /// Gives up the claims that this agent has taken, also those that it has passed to its voter.
  void release();
  /// The job's ticket counts only while its launcher is heard.
  void note_launcher_alive();

  [[nodiscard]] std::vector<int> claim_descriptors() const { return claims_.descriptors(); }

 private:
  EventLoop& loop_;
  const Survey& survey_;
  const Environment& environment_;
  SendToLauncher send_;
  HostClaims claims_;
  bool has_gpus_ = false;
  std::vector<GpuProgram> programs_;
  std::optional<UseWatch> watch_;
  std::optional<GpuSurvey> gpu_survey_;
};

}  // namespace trun
