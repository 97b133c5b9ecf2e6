// From a remote login shell to a running agent, uploading the binary if the host lacks this build.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transport/connect/upload.hpp"

namespace trun {

/// This word after the binary's path makes it an agent.
inline constexpr std::string_view agent_argument = "--agent";

/// This is the first output of an agent. Nothing may be sent before it: some `head` programs read
/// ahead.
inline constexpr std::string_view agent_greeting = "\ntrun-agent ready\n";

/// These are where a host keeps trun's binaries, in `.trun-UID`, and its jobs' scratch folders, in
/// order of preference. $XDG_RUNTIME_DIR comes late because it is emptied at every logout.
inline constexpr std::string_view cache_parents =
    "$TRUN_CACHE_DIR $TMPDIR /tmp /var/tmp $XDG_RUNTIME_DIR /dev/shm $HOME";

/// Returns those of them that are set in this process.
[[nodiscard]] std::vector<std::string> cache_parents_here();

/// Returns one line for any login shell, holding none of the user's text.
/// With `trust_cache` false, it replaces a copy that is already there.
[[nodiscard]] std::string bootstrap_command(std::string_view build_id, std::size_t binary_bytes,
                                            bool trust_cache);

/// Finds the script's and the agent's signals among whatever the user's rc files print.
class BootstrapReader {
 public:
  enum class Signal : std::uint8_t { none, cached, wants_binary, failed, agent_ready };

  void feed(std::string_view bytes);
  /// `none` when more input is needed.
  [[nodiscard]] Signal next();

  /// Returns the host's `uname -sm` after `wants_binary`, and the reason after `failed`.
  [[nodiscard]] const std::string& detail() const { return detail_; }
  /// Says, after `wants_binary`, what the host can unpack.
  [[nodiscard]] Packing packing() const { return packing_; }
  /// The last line that was no signal.
  [[nodiscard]] const std::string& noise() const { return noise_; }

 private:
  std::string unread_;
  std::string detail_;
  std::string noise_;
  Packing packing_ = Packing::plain;
};

}  // namespace trun
