// Host keys, judged by OpenSSH's rules. libssh's own check skips `@revoked` lines and reads only
// one of the user's files.
#pragma once

#include <cstdint>

#include "transport/ssh/settings.hpp"

namespace trun {

struct HostKey {
  std::string type;  ///< Such as "ssh-ed25519".
  std::string base64;
};

enum class KeyStanding : std::uint8_t { known, unknown, changed, revoked };

struct KeyFinding {
  KeyStanding standing = KeyStanding::unknown;
  std::string file{};  ///< With `line`, the entry that conflicts with the key or revokes it.
  std::size_t line = 0;
};

/// The lines of the known_hosts files that concern one host.
class KnownHost {
 public:
  explicit KnownHost(const SshSettings& settings);

  [[nodiscard]] KeyFinding judge(const HostKey& key) const;
  /// Host key algorithms, those of the known keys first.
  [[nodiscard]] std::string preferred_algorithms() const;
  [[nodiscard]] bool has_certificate_authority() const;

 private:
  struct Entry {
    std::string marker;
    HostKey key;
    std::string file;
    std::size_t line;
    bool without_port;  ///< OpenSSH falls back on these for a host on another port than 22.
  };
  void read(const std::string& file, const SshSettings& settings);

  std::vector<Entry> entries_;
};

/// Appends the key to the user's first known_hosts file. False with errno set.
bool remember_host_key(const SshSettings& settings, const HostKey& key);

/// "ssh-ed25519 SHA256:...".
[[nodiscard]] std::string fingerprint_of(const HostKey& key);

/// Why the key is refused, and the remedy.
[[nodiscard]] std::string describe_refusal(const SshSettings& settings, const KeyFinding& finding,
                                           std::string_view fingerprint);

}  // namespace trun
