#include "transport/connect/ssh/libssh_options.hpp"

#include <libssh/libssh.h>

#include <memory>

namespace trun {
namespace {

// AES-GCM first: with AES instructions it costs the least per byte of output.
constexpr const char* default_ciphers =
    "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,"
    "aes128-ctr,aes192-ctr,aes256-ctr";

std::string option_of(ssh_session session, ssh_options_e option) {
  char* value = nullptr;
  if (ssh_options_get(session, option, &value) != SSH_OK) return {};
  std::string text = value;
  ssh_string_free_char(value);
  return text;
}

}  // namespace

SshSettings settings_from_libssh(const SshTarget& target, const Account& account) {
  SshSettings settings = default_settings(target, account);
  const std::unique_ptr<ssh_session_struct, void (*)(ssh_session)> owner(ssh_new(), ssh_free);
  ssh_session session = owner.get();
  ssh_options_set(session, SSH_OPTIONS_HOST, target.name.c_str());
  const std::string default_identity = option_of(session, SSH_OPTIONS_IDENTITY);
  ssh_options_parse_config(session, (account.home + "/.ssh/config").c_str());
  ssh_options_parse_config(session, "/etc/ssh/ssh_config");

  const auto in_home = [&](const std::string& path) {
    return path.starts_with("~/") ? account.home + path.substr(1) : path;
  };
  if (auto host = option_of(session, SSH_OPTIONS_HOST); !host.empty()) settings.hostname = host;
  if (auto user = option_of(session, SSH_OPTIONS_USER); !user.empty() && target.user.empty()) {
    settings.user = user;
  }
  unsigned port = 0;
  if (target.port == 0 && ssh_options_get_port(session, &port) == SSH_OK) {
    settings.port = static_cast<std::uint16_t>(port);
  }
  if (auto identity = option_of(session, SSH_OPTIONS_IDENTITY); identity != default_identity) {
    settings.identity_files.insert(settings.identity_files.begin(), in_home(identity));
  }
  if (auto file = option_of(session, SSH_OPTIONS_KNOWNHOSTS); !file.empty()) {
    settings.user_known_hosts = {in_home(file)};
  }
  if (!option_of(session, SSH_OPTIONS_PROXYCOMMAND).empty()) {
    settings.openssh_options.emplace_back("proxycommand");
  }
  return settings;
}

bool apply_settings(ssh_session session, const SshSettings& settings,
                    const std::string& host_key_algorithms) {
  const auto set = [session](ssh_options_e option, const std::string& value) {
    return value.empty() || ssh_options_set(session, option, value.c_str()) == SSH_OK;
  };
  const bool no = false;
  ssh_options_set(session, SSH_OPTIONS_PROCESS_CONFIG, &no);
  const std::string ciphers = settings.ciphers.empty() ? default_ciphers : settings.ciphers;
  // The socket is connected and the host key checked elsewhere, so libssh needs no real name.
  return set(SSH_OPTIONS_HOST, "host") && set(SSH_OPTIONS_USER, settings.user) &&
         set(SSH_OPTIONS_SSH_DIR, "/") && set(SSH_OPTIONS_HOSTKEYS, host_key_algorithms) &&
         set(SSH_OPTIONS_KEY_EXCHANGE, settings.key_exchanges) &&
         set(SSH_OPTIONS_CIPHERS_C_S, ciphers) && set(SSH_OPTIONS_CIPHERS_S_C, ciphers) &&
         set(SSH_OPTIONS_HMAC_C_S, settings.macs) && set(SSH_OPTIONS_HMAC_S_C, settings.macs);
}

}  // namespace trun
