// Translates between SSH settings and libssh's options.
#pragma once

#include "transport/connect/ssh/settings.hpp"

struct ssh_session_struct;

namespace trun {

/// Returns what libssh's parser exposes of the configuration, for a machine without ssh.
[[nodiscard]] SshSettings settings_from_libssh(const SshTarget& target, const Account& account);

/// Returns false if libssh has none of the algorithms that the settings allow.
[[nodiscard]] bool apply_settings(ssh_session_struct* session, const SshSettings& settings,
                                  const std::string& host_key_algorithms);

}  // namespace trun
