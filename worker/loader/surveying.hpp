#pragma once

#include "worker/loader/data_set.hpp"
#include "worker/loader/peers.hpp"
#include "worker/loader/settings.hpp"

namespace trun::loader {

/// One rank checks each file, and scans it if its format needs that. An exchange among all ranks,
/// which all return the same, or throw the same Fault.
[[nodiscard]] DataSet survey_files(Peers& peers, Catalog catalog, const Settings& settings,
                                   const Place& place);

}  // namespace trun::loader
