// The part of a survey that reads the disk and looks up names. It runs off the event loop.
#pragma once

#include "base/process.hpp"
#include "orchestrator/files/starting_point.hpp"

namespace trun {

/// Where and how the job's program runs on this host.
struct HostProgram {
  StartingPoint start;
  std::optional<Command> command{};  ///< This is absent until the program has been copied here.
  bool needs_staging = false;
};

struct HostSurvey {
  std::vector<Error> problems;
  std::vector<Error> notes;
  std::optional<HostProgram> program;  ///< This is absent if there is a problem with it.
  std::string listed_address;
  std::optional<Command> gpu_tool;
  bool has_nvidia_devices = false;
  std::vector<std::string> set_by_site;
};

/// With `known`, the program is not looked for again.
[[nodiscard]] HostSurvey survey_host(const Survey& survey, const Environment& environment,
                                     const std::optional<HostProgram>& known,
                                     const TellActivity& tell);

}  // namespace trun
