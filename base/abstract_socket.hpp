// Unix sockets whose names are in no folder, and end with their last descriptor.
#pragma once

#include <sys/types.h>

#include "base/descriptor.hpp"

namespace trun {

/// Each returns a non-blocking stream socket, or an empty descriptor on failure. A name is cut to
/// 107 bytes.
[[nodiscard]] Descriptor listen_abstract(std::string_view name);
[[nodiscard]] Descriptor connect_abstract(std::string_view name);

/// Returns the process at the other end, if it is this user's.
[[nodiscard]] std::optional<pid_t> trusted_peer(const Descriptor& socket);

}  // namespace trun
