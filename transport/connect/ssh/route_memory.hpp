// Tells which logins only the system's ssh can make. sshd counts each failed login against the
// launch machine, and locks it out after a few, so libssh must not fail one at every launch.
#pragma once

#include "transport/connect/ssh/settings.hpp"

namespace trun {

/// That is so if a key has a certificate, or if ssh has lately succeeded there where libssh failed.
[[nodiscard]] bool login_needs_openssh(const SshSettings& settings);
void remember_need_for_openssh(const SshSettings& settings);

}  // namespace trun
