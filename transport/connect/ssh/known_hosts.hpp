// Host keys, judged by OpenSSH's rules. libssh's own check skips `@revoked` lines and reads only
// one of the user's files.
#pragma once

#include <cstdint>
#include <map>

#include "transport/connect/ssh/settings.hpp"
#include "transport/io/byte_stream.hpp"

namespace trun {

struct HostKey {
  std::string type;  ///< It reads like "ssh-ed25519".
  std::string base64;
};

enum class KeyStanding : std::uint8_t { known, unknown, changed, revoked };

struct KeyFinding {
  KeyStanding standing = KeyStanding::unknown;
  std::string file{};  ///< With `line`, this names the entry that opposes the key.
  std::size_t line = 0;
};

/// The parsed known_hosts files, which all of a job's connections share.
class KnownHostsFiles {
 public:
  struct Line {
    std::size_t number;
    std::string marker{};
    std::string patterns{};
    std::string salt{};  ///< A hashed name has this and the next in place of patterns.
    std::string hash{};
    HostKey key{};
  };

  /// Reads the file afresh, but parses only what is new in it.
  [[nodiscard]] const std::vector<Line>& lines_of(const std::string& path);

 private:
  struct File {
    std::string text;  ///< This much has been parsed. It ends with a newline.
    std::size_t line_count = 0;
    std::vector<Line> lines;
  };

  std::map<std::string, File> files_;
};

/// The lines of the known_hosts files that concern one host.
class KnownHost {
 public:
  KnownHost(const SshSettings& settings, KnownHostsFiles& files);

  [[nodiscard]] KeyFinding judge(const HostKey& key) const;
  /// Lists the host key algorithms, those of the known keys first.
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
  void collect(const std::string& file, const SshSettings& settings, KnownHostsFiles& files);

  std::vector<Entry> entries_;
};

/// Appends the key to the user's first known_hosts file. False with errno set.
bool remember_host_key(const SshSettings& settings, const HostKey& key);

/// Returns a text like "ssh-ed25519 SHA256:...".
[[nodiscard]] std::string fingerprint_of(const HostKey& key);

/// Says why the key is refused, and what to do about it.
[[nodiscard]] StreamEnd describe_refusal(const SshSettings& settings, const KeyFinding& finding,
                                         std::string_view fingerprint);

}  // namespace trun
