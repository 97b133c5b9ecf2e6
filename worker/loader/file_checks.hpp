// Refuses files that are not the data that they should be.
#pragma once

#include "worker/loader/byte_stream.hpp"
#include "worker/loader/settings.hpp"

namespace trun::loader {

/// Returns the format that the settings or the name say. A name that says none may be Parquet's.
[[nodiscard]] trun_format format_of(std::string_view name, const LoaderSettings& settings);

/// Refuses a file that cannot have that format, such as what a failed download or checkout leaves.
/// Returns whether it is compressed.
bool require_readable(const DataFile& file, const LoaderSettings& settings);

}  // namespace trun::loader
