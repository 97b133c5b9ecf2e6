// The flags of torchrun that trun run also takes.
#pragma once

#include "cmd/job_flags.hpp"

namespace trun {

/// torchrun's own flags, so that its command lines work on one machine. Those that cannot are
/// refused with the command to use, and none is ignored in silence.
class TorchrunFlags {
 public:
  /// Both must outlive this.
  TorchrunFlags(Flags& flags, JobFlags& job_flags);
  TorchrunFlags(const TorchrunFlags&) = delete;
  TorchrunFlags& operator=(const TorchrunFlags&) = delete;

  [[nodiscard]] std::vector<std::string> command(std::vector<std::string> words) const;
  /// `words` are the program and its arguments as they were given. Throws UsageError.
  void apply(const std::vector<std::string>& words, JobSpec& spec, LaunchOptions& options) const;

 private:
  void add_unneeded(Flags& flags);
  void choose_nodes(const std::vector<std::string>& words, JobSpec& spec) const;
  /// The command line without what has no meaning here, and with `added`.
  [[nodiscard]] std::string instead(const std::vector<std::string>& words,
                                    const std::string& added) const;

  const Flags& flags_;
  const JobFlags& job_flags_;
  bool is_module_ = false;
  bool unread_ = false;
  std::uint32_t nodes_least_ = 1;
  std::optional<std::uint32_t> nodes_most_;
  Variables variables_;
  std::string log_dir_;
  std::optional<std::vector<bool>> local_ranks_;
  std::optional<Duration> grace_;
};

}  // namespace trun
