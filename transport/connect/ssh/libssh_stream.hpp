// Reaches a host through libssh.
#pragma once

#include <memory>

#include "transport/connect/ssh/known_hosts.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// Runs `command` on a host through libssh, without ever blocking the loop. It may be written to
/// once data has come. `handshake_limit` covers the connection and the key exchange.
[[nodiscard]] std::unique_ptr<ByteStream> open_libssh(EventLoop& loop, const SshSettings& settings,
                                                      KnownHost known_host, std::string command,
                                                      Duration handshake_limit);

}  // namespace trun
