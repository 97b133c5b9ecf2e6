// An agent's work before the ranks start.
#pragma once

#include "orchestrator/agent/checkpoints/checkpoint_keeper.hpp"
#include "orchestrator/agent/host_survey.hpp"
#include "orchestrator/agent/inspect/gpu_survey.hpp"
#include "orchestrator/agent/inspect/host_facts.hpp"
#include "orchestrator/agent/inspect/inspector.hpp"
#include "orchestrator/agent/output_server.hpp"
#include "orchestrator/agent/servers/probes.hpp"
#include "orchestrator/agent/sharing.hpp"
#include "orchestrator/agent/staging/staging.hpp"

namespace trun {

/// Answers surveys, probes and questions about the host, and takes in files. It lives on with the
/// job, to hold the work folder and the claim on the port.
class Preparation {
 public:
  /// `survey` is the first one, which `receive` must then be given. `threads` must be stopped
  /// before this is destroyed.
  Preparation(EventLoop& loop, AgentThreads& threads, Survey survey, SendToLauncher send);

  /// Takes the message of a host_action::Prepare. Throws ProtocolError.
  void receive(ToAgent message);
  /// Stops answering probes and passing on files, because the ranks are starting.
  void close_ports();
  /// No rank is left, and the threads have stopped.
  void note_end();

  [[nodiscard]] Sharing& sharing() { return sharing_; }
  [[nodiscard]] const Sharing& sharing() const { return sharing_; }
  [[nodiscard]] const Survey& survey() const { return survey_; }
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return facts_.gpus; }
  [[nodiscard]] const Environment& environment() const;
  [[nodiscard]] const std::optional<Command>& gpu_tool() const { return gpu_tool_; }
  /// Throws ProtocolError unless the host was found fit.
  [[nodiscard]] const Command& command() const;

 private:
  /// Each round looks at the host afresh, except that a program that was found stays as it is.
  void begin_round(std::uint32_t round);
  void take_findings(HostSurvey found);
  void claim_ports();
  void find_gpus();
  void take_gpus(GpuSurvey::Result found);
  void send_facts();
  [[nodiscard]] bool is_staged() const { return staging_ && staging_->ready(); }
  /// Throws ProtocolError unless the host was found fit.
  Staging& staging();
  OutputServer& outputs();
  CheckpointKeeper& checkpoints();
  void start(StartVoter order);
  void join(JoinCheckpoints order);
  void clean(const CleanCache& order);

  EventLoop& loop_;
  AgentThreads& threads_;
  Survey survey_;
  SendToLauncher send_;
  TellActivity tell_;
  Environment environment_;
  bool is_surveying_ = false;
  Facts facts_;
  std::optional<HostProgram> program_;
  std::optional<Command> gpu_tool_;
  ClaimedPort port_;
  ClaimedPort second_port_;
  std::vector<ClaimedPort> role_ports_;
  Descriptor held_port_;
  Descriptor own_name_;
  Probes probes_;
  std::optional<GpuSurvey> gpu_survey_;
  bool has_nvidia_devices_ = false;
  bool has_had_gpus_ = false;
  std::shared_ptr<CurrentShipment> current_shipment_ = std::make_shared<CurrentShipment>();
  std::optional<Staging> staging_;
  std::optional<FilePort> file_port_;
  std::optional<OutputServer> outputs_;
  std::optional<CheckpointKeeper> checkpoints_;
  std::optional<Inspector> inspector_;
  Sharing sharing_{loop_, survey_, environment_, send_};
};

}  // namespace trun
