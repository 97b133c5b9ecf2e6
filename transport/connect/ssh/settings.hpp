// What the user's SSH configuration says about a host.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/process.hpp"

namespace trun {

/// A host as the host list gives it. Whatever is set here wins over the SSH configuration.
struct SshTarget {
  std::string name;
  std::string user{};
  std::uint16_t port = 0;
  std::string identity{};
};

/// All that decides how one host is reached.
struct SshSettings {
  SshTarget target;
  std::string hostname{};
  std::string user{};
  std::uint16_t port = 22;
  std::vector<std::string> identity_files{};  ///< The target's own is not among these.
  bool identities_only = false;
  std::vector<std::string> user_known_hosts{};
  std::vector<std::string> global_known_hosts{};
  bool hash_known_hosts = false;
  bool accept_new_keys = false;
  /// These lists of algorithms are empty where the user has made no choice.
  std::string key_exchanges{};
  std::string ciphers{};
  std::string macs{};
  /// Options in effect that only the system's ssh honours.
  std::vector<std::string> openssh_options{};

  [[nodiscard]] bool uses_proxy() const;
};

/// What `ssh -G` prints: each option with its values.
using SshOptions = std::map<std::string, std::vector<std::string>, std::less<>>;

[[nodiscard]] SshOptions parse_ssh_options(std::string_view text);

/// Returns OpenSSH's defaults for the target.
[[nodiscard]] SshSettings default_settings(const SshTarget& target, const Account& account);

/// `defaults` is what the same ssh prints with no configuration. Any option that differs from it
/// and is not known to be harmless goes to `openssh_options`, so that new options are never
/// ignored.
[[nodiscard]] SshSettings settings_from_options(const SshTarget& target, const Account& account,
                                                const SshOptions& options,
                                                const SshOptions& defaults);

/// Tells whether these files, with those they include, give every host the same options.
[[nodiscard]] bool config_is_uniform(const std::string& user_folder,
                                     const std::string& system_folder);

}  // namespace trun
