// Connects to hosts, and starts an agent on each.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "transport/connect/ssh/known_hosts.hpp"
#include "transport/connect/ssh/settings_lookup.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

enum class Via : std::uint8_t { automatic, libssh, ssh, srun, exec };

struct DialOptions {
  Via via = Via::automatic;
  bool accept_new_host_keys = false;
  Duration connect_timeout = 15s;
  std::vector<std::string> exec_words{};  ///< This is the command of --via-exec.
  std::map<std::string, std::string>
      srun_gres{};  ///< A node's step asks for these, if it has any here.
};

/// Gets an agent running on each host and hands over the byte stream to it: chooses the route,
/// retries what may pass, and uploads the binary where needed.
class Dialer {
 public:
  /// The callee must replace the stream's handlers at once. Without a stream, `failure` says why.
  using Done = std::function<void(std::unique_ptr<ByteStream> stream, const Error& failure)>;

  Dialer(EventLoop& loop, DialOptions options);
  ~Dialer();

  /// No target means this machine. `done` runs once, later, unless the dialer is destroyed first.
  void dial(std::optional<SshTarget> target, Done done);

  /// Gives up every connection that is not through yet.
  void cancel();
  [[nodiscard]] std::uint64_t bytes_to_upload() const;

 private:
  class Dial;
  void admit();

  EventLoop& loop_;
  DialOptions options_;
  std::optional<SettingsLookup> lookup_;
  KnownHostsFiles known_hosts_;
  std::deque<std::unique_ptr<Dial>> dials_;
  std::size_t begun_ = 0;
  std::size_t ended_ = 0;
};

}  // namespace trun
