#pragma once

#include "cmd/flags.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// The options that describe a job, for every command that runs one.
class JobFlags {
 public:
  enum class Offer : std::uint8_t { connections, placement, all };

  /// `flags` must be parsed before any other call.
  explicit JobFlags(Flags& flags, Offer offer = Offer::all);
  JobFlags(const JobFlags&) = delete;
  JobFlags& operator=(const JobFlags&) = delete;

  /// The ranks of a job whose flags name neither hosts nor a count.
  enum class AtHome : std::uint8_t { one_rank, all_gpus, pool };

  /// Reads the host list and looks at the command's files. Throws Error.
  [[nodiscard]] JobSpec make_spec(std::vector<std::string> command,
                                  AtHome at_home = AtHome::one_rank) const;
  [[nodiscard]] bool names_hosts() const { return hosts_.has_value(); }
  /// Throws UsageError.
  [[nodiscard]] LaunchOptions launch_options(const JobSpec& spec) const;
  /// Whether the hosts come from Slurm unless they are named.
  [[nodiscard]] bool in_allocation() const;
  /// For a flag that keeps the job on this machine.
  [[nodiscard]] bool& standalone() { return standalone_; }

  /// With --detach, forks. The parent gets its exit status once the job runs or has failed to
  /// start; the child gets nothing, and is to launch with the changed arguments.
  [[nodiscard]] std::optional<int> detach(const JobSpec& spec, LaunchOptions& options) const;

 private:
  enum class Pty : std::uint8_t { automatic, always, never };

  void add_placement(Flags& flags);
  void add_setting(Flags& flags);
  void add_connections(Flags& flags);
  void add_limits(Flags& flags);
  void add_restarts(Flags& flags);
  void add_output(Flags& flags);
  void describe_files(JobSpec& spec) const;
  void add_variable(const std::string& text);
  [[nodiscard]] std::optional<TerminalSize> rank_terminal() const;

  std::optional<std::string> hosts_;
  Pty pty_ = Pty::automatic;
  bool placement_given_ = false;
  bool standalone_ = false;
  bool sync_ = false;
  bool detach_ = false;
  JobSpec spec_;
  LaunchOptions options_;
};

}  // namespace trun
