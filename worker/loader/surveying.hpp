// Checks the files of a catalog, and cuts them into blocks.
#pragma once

#include "worker/loader/data_set.hpp"
#include "worker/loader/peers.hpp"
#include "worker/loader/settings.hpp"

namespace trun::loader {

/// One rank checks each file, and scans it if its format needs that. All ranks must call this. They
/// all return the same readings, or throw the same Error.
[[nodiscard]] Readings survey_files(Peers& peers, Catalog catalog, const LoaderSettings& settings,
                                    const DataLocation& location);

}  // namespace trun::loader
