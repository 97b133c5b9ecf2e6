#pragma once

#include "orchestrator/agent/machine.hpp"
#include "orchestrator/agent/probes.hpp"
#include "orchestrator/agent/program.hpp"
#include "orchestrator/staging/starting_point.hpp"
#include "orchestrator/staging/work_folder.hpp"
#include "transport/command_stream.hpp"

namespace trun {

/// An agent's work before the start: it answers the survey, probes and takes in files.
/// It lives on with the job, to hold the work folder and the claim on the port.
class Preparation {
 public:
  /// Sends Facts, now or once nvidia-smi has answered.
  Preparation(EventLoop& loop, Survey survey, SendToLauncher send);

  /// For a later plan: sends Facts again, with a new port. Program and GPUs stay as they were
  /// found.
  void renew(std::uint32_t round);

  [[nodiscard]] const Survey& survey() const { return survey_; }
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return facts_.gpus; }
  [[nodiscard]] const Environment& environment() const { return environment_; }
  /// Throws ProtocolError unless the host was found fit.
  [[nodiscard]] const Command& command() const;
  /// A helper program, if the host has it, in the ranks' environment.
  [[nodiscard]] std::optional<Command> tool(const std::string& name) const {
    return find_tool(name, environment_);
  }
  [[nodiscard]] Probes& probes() { return probes_; }

  void stage(std::vector<ProjectFile> files);
  void receive(const FileChunk& chunk);

 private:
  void find_program();
  void find_addresses();
  void find_gpus(EventLoop& loop);
  void send_facts();
  void while_staging(const Callback& step);
  /// Runs `step`, and returns its Error as a problem of this host.
  static std::optional<Problem> attempt(const Callback& step);

  Survey survey_;
  SendToLauncher send_;
  Environment environment_;
  Facts facts_;
  StartingPoint start_;
  std::optional<Command> command_;
  ClaimedPort port_;
  ClaimedPort second_port_;
  Descriptor held_port_;
  Probes probes_;
  std::optional<Capture> gpu_query_;
  bool gpus_found_ = false;
  std::unique_ptr<WorkFolder> work_folder_;
};

}  // namespace trun
