// Counts the records of files that no survey has scanned.
#pragma once

#include "worker/loader/rounds.hpp"

namespace trun::loader {

/// Reads all of the data once. All ranks must call this, and share the work. They all return the
/// same number, or throw the same Error.
[[nodiscard]] std::uint64_t count_records(const ReadContext& context);

}  // namespace trun::loader
