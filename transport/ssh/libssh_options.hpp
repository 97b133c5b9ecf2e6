#pragma once

#include "transport/ssh/settings.hpp"

struct ssh_session_struct;

namespace trun {

/// For a machine without ssh: the part of the configuration that libssh's parser exposes.
[[nodiscard]] SshSettings settings_from_libssh(const SshTarget& target, const Account& account);

/// False if libssh has none of the algorithms that the settings allow.
[[nodiscard]] bool apply_settings(ssh_session_struct* session, const SshSettings& settings,
                                  const std::string& host_key_algorithms);

}  // namespace trun
