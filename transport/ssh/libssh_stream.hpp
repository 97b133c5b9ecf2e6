#pragma once

#include <memory>

#include "transport/byte_stream.hpp"
#include "transport/event_loop.hpp"
#include "transport/ssh/settings.hpp"

namespace trun {

/// Runs `command` on a host through libssh, without ever blocking the loop. It may be written to
/// once data has come. `handshake_limit` covers the connection and the key exchange.
[[nodiscard]] std::unique_ptr<ByteStream> open_libssh(EventLoop& loop, const SshSettings& settings,
                                                      std::string command,
                                                      Duration handshake_limit);

}  // namespace trun
