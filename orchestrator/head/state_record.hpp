// Turns the voters' state into the files of a record.
#pragma once

#include "orchestrator/head/messages.hpp"
#include "orchestrator/record/record.hpp"

namespace trun {

/// Both throw Error if the state's progress is damaged.
[[nodiscard]] Record record_in(const Progress& progress);
[[nodiscard]] Record record_in(const SharedState& state, const JobSpec& spec);

/// Returns each file by its name in the record's folder.
[[nodiscard]] Variables files_of(const SharedState& state, const JobSpec& spec);

}  // namespace trun
