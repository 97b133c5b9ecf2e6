// Logs in through libssh, with the user's keys.
#pragma once

#include <memory>

#include "transport/connect/ssh/settings.hpp"
#include "transport/io/byte_stream.hpp"

struct ssh_session_struct;
struct ssh_key_struct;

namespace trun {

/// Public-key login on a non-blocking session: the host list's key, the agent's keys, then the
/// configured key files.
class LibsshLogin {
 public:
  enum class Progress : std::uint8_t { waiting, accepted, refused, broken };

  explicit LibsshLogin(const SshSettings& settings);

  /// Call again when the socket is ready, for as long as it says `waiting`.
  [[nodiscard]] Progress advance(ssh_session_struct* session);

  [[nodiscard]] const std::vector<std::string>& keys_tried() const { return tried_; }

 private:
  bool load_key(const std::string& path);

  std::vector<std::string> sources_;  ///< These are key files, or "" for ssh-agent.
  std::size_t next_ = 0;
  bool offered_ = false;
  std::shared_ptr<ssh_key_struct> key_;
  std::vector<std::string> tried_;
};

/// Names the user, port and keys of a refused login, and the remedy.
[[nodiscard]] StreamEnd describe_refused_login(const SshSettings& settings,
                                               const std::vector<std::string>& keys_tried);

}  // namespace trun
