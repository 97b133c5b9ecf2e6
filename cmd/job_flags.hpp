// The options that describe a job, which several commands share.
#pragma once

#include "cmd/checkpoint_flags.hpp"
#include "cmd/flags.hpp"
#include "cmd/project_file.hpp"
#include "orchestrator/client/job_finder.hpp"
#include "orchestrator/launcher/job_files.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// The options that describe a job, for every command that runs one.
class JobFlags {
 public:
  enum class Offer : std::uint8_t { connections, selection, placement, all };

  /// `flags` must be parsed before any other call. A command that offers only connections looks at
  /// jobs that exist, and reads no trun.toml.
  JobFlags(Flags& flags, Offer offer,
           ProjectFileOptions::Use file_use = ProjectFileOptions::Use::settings);
  JobFlags(const JobFlags&) = delete;
  JobFlags& operator=(const JobFlags&) = delete;

  /// The ranks of a job whose flags name neither hosts nor a count.
  enum class AtHome : std::uint8_t { one_rank, all_gpus, pool };

  /// Reads the host list and looks at the command's files. An empty command stands for the roles of
  /// trun.toml. Throws Error.
  [[nodiscard]] JobSpec make_spec(std::vector<std::string> command,
                                  AtHome at_home = AtHome::one_rank) const;
  /// Does the same for a command that visits hosts and runs no job. It defaults to ./hosts.toml.
  [[nodiscard]] JobSpec make_spec_for_hosts(std::vector<std::string> command);
  [[nodiscard]] bool has_roles() const { return project_file_.has_roles(); }
  [[nodiscard]] bool names_hosts() const { return hosts_.has_value(); }
  /// Makes `make_spec` describe a job that is to be submitted, whose first head may be named.
  void submit(std::string head);
  /// Returns how a command that runs no job is to reach hosts. Throws Error.
  [[nodiscard]] Reach reach() const;
  /// Throws UsageError.
  [[nodiscard]] LaunchOptions launch_options(const JobSpec& spec) const;
  /// Tells whether the hosts come from Slurm unless they are named.
  [[nodiscard]] bool in_allocation() const;
  /// A flag sets this to keep the job on this machine.
  [[nodiscard]] bool& standalone() { return standalone_; }
  /// A flag sets this to plan the job, and no more.
  [[nodiscard]] bool& dry_run() { return spec_.dry_run; }

  /// Forks if --detach was given. The parent gets its exit status once the job runs or has failed
  /// to start; the child gets nothing, and is to launch with the changed arguments.
  [[nodiscard]] std::optional<int> detach(const JobSpec& spec, LaunchOptions& options) const;

 private:
  enum class Pty : std::uint8_t { automatic, always, never };

  void default_to_hosts_toml();
  void add_selection(Flags& flags);
  void add_placement(Flags& flags);
  void add_setting(Flags& flags);
  void add_connections(Flags& flags);
  void add_limits(Flags& flags);
  void add_restarts(Flags& flags);
  void add_output(Flags& flags);
  void add_head(JobSpec& spec, std::vector<Host> listed) const;
  [[nodiscard]] std::optional<TerminalSize> rank_terminal() const;

  const Flags& flags_;
  ProjectFileOptions project_file_;
  std::optional<std::string> hosts_;
  Pty pty_ = Pty::automatic;
  bool placement_given_ = false;
  bool standalone_ = false;
  bool restarts_given_ = false;
  bool wait_given_ = false;
  CheckpointFlags checkpoints_;
  FileOptions files_;
  bool no_sync_python_ = false;
  bool detach_ = false;
  JobSpec spec_;
  LaunchOptions options_;
};

}  // namespace trun
