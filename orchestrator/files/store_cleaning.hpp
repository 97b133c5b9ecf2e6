// Frees the stored content that nothing uses, for `trun clean`.
#pragma once

#include "orchestrator/files/store.hpp"

namespace trun {

/// Removes the environments that no job has used for `older_than`, and then all content that no
/// environment, work folder or running job holds. It does nothing while files are being fetched.
[[nodiscard]] StoreCleaned clean_store(const Environment& environment, Duration older_than);

/// Removes all that this host keeps for one job that has ended.
[[nodiscard]] StoreCleaned remove_job(const Environment& environment, const std::string& job,
                                      const std::string& own_folder);

/// Returns a text like "removed 1 Python environment and 12 stored files (3 MiB)".
[[nodiscard]] std::string describe(const StoreCleaned& cleaned);

}  // namespace trun
