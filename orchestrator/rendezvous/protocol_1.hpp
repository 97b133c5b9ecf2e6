// Brings the reports of trun 0.1's library up to date, so that no other code has to know of them.
#pragma once

#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// The first libraries of protocol 1 end a Report before `operation` and `on_gpu`. This derives
/// both from the description, whose wording those libraries have fixed for good. It leaves a report
/// that names its operation as it is.
void upgrade_protocol_1_report(Report& report);

}  // namespace trun
