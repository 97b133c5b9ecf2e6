// Takes a job's options and roles from the trun.toml in the current folder.
#pragma once

#include "cmd/flags.hpp"
#include "orchestrator/hosts/trun_toml.hpp"
#include "orchestrator/job/spec.hpp"

namespace trun {

class ProjectFileOptions {
 public:
  /// What a command takes from the file.
  enum class Use : std::uint8_t {
    nothing,
    settings,  ///< It takes hosts, placement and variables, but nothing that would be run.
    all,
  };

  /// `flags` must outlive this. Its parsing reads the file.
  ProjectFileOptions(Flags& flags, Use use);
  ProjectFileOptions(const ProjectFileOptions&) = delete;
  ProjectFileOptions& operator=(const ProjectFileOptions&) = delete;

  [[nodiscard]] bool has_roles() const { return !roles_.empty(); }
  /// Makes the spec that of the file's roles. Throws UsageError.
  void add_roles(JobSpec& spec) const;
  /// Says that the file is used, and names the commands and variables that come from it.
  void announce(bool with_roles) const;

 private:
  [[nodiscard]] std::vector<DefaultOption> read();
  [[nodiscard]] std::optional<std::string> given(std::string_view name) const;
  [[nodiscard]] bool is_wanted(const Setting& setting, const ProjectSettings& project) const;

  const Flags& flags_;
  Use use_;
  bool is_turned_off_ = false;
  std::optional<std::vector<Setting>> taken_;
  std::vector<RoleSettings> roles_;
};

}  // namespace trun
