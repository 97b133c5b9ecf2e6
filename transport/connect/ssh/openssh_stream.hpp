// Reaches a host through the system's ssh.
#pragma once

#include <memory>

#include "transport/connect/ssh/settings.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// Runs `command` on a host through the system's ssh, which never prompts.
[[nodiscard]] std::unique_ptr<ByteStream> open_openssh(EventLoop& loop, const std::string& program,
                                                       const SshSettings& settings,
                                                       const std::string& command,
                                                       Duration handshake_limit);

/// Returns the arguments that name the target to ssh, ending with the host.
[[nodiscard]] std::vector<std::string> target_arguments(const SshTarget& target);

/// Words ssh's end from its debugging log, in the terms that the libssh route uses.
[[nodiscard]] StreamEnd explain_openssh_end(const SshSettings& settings, int wait_status,
                                            std::string_view text);

}  // namespace trun
