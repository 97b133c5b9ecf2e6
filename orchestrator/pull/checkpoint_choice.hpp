// Lets `trun pull` fetch a checkpoint folder as one whole generation.
#pragma once

#include "orchestrator/job/status.hpp"
#include "orchestrator/pull/round.hpp"

namespace trun {

/// The hosts' own folders may hold parts of several saves. So if the hosts have all of the newest
/// generation that any of them knows, it takes the place of those files, except for the logs.
/// `answers` and `hosts` are in the same order. With `paths`, only what lies under them is taken.
/// Returns the generation's number, or 0 if none is taken.
std::uint32_t prefer_generation(const JobStatus& status, const std::vector<std::string>& paths,
                                const std::vector<Outputs>& answers,
                                std::vector<HostOutputs>& hosts);

/// Returns the path at which a pull puts the job's checkpoint folder.
[[nodiscard]] std::string place_of_checkpoints(const JobStatus& status);

}  // namespace trun
