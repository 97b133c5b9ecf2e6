// An encrypted connection between two processes that share a secret.
#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

enum class TlsRole : std::uint8_t { client, server };

/// Speaks TLS 1.3 over a socket, which may still be connecting. The key is derived from `secret`,
/// and there are no certificates. No byte passes unless the other end has the same secret.
/// Throws Error if OpenSSL cannot be started.
[[nodiscard]] std::unique_ptr<ByteStream> open_tls(EventLoop& loop, Descriptor socket, TlsRole role,
                                                   std::string_view secret);

}  // namespace trun
