// Lists what a job wrote on this host, for `trun pull`.
#pragma once

#include "orchestrator/files/offered_files.hpp"

namespace trun {

/// A pull asks for content under this name.
inline constexpr const char* outputs_shipment = "outputs";

/// Lists the files and links, and offers their content. It follows no link below a path.
[[nodiscard]] Outputs list_outputs(const ListOutputs& request, OfferedFiles& offered);

/// Returns the earliest time that a file could get if it were changed now.
[[nodiscard]] std::int64_t file_clock();

/// Blocks for a few milliseconds, until `file_clock` is past the time of every change so far.
void await_file_clock();

}  // namespace trun
