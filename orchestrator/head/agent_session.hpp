// An agent that a voter runs for the head, as sshd would for a launcher.
#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// Passes bytes between the head and a new agent. Both pace what they send, which bounds what waits
/// here. When this goes, the agent finds its launcher gone, and ends its ranks.
class AgentSession {
 public:
  /// Throws Error if the agent cannot be started.
  AgentSession(EventLoop& loop, std::unique_ptr<ByteStream> head, Instant lease_end);
  AgentSession(const AgentSession&) = delete;
  AgentSession& operator=(const AgentSession&) = delete;
  ~AgentSession() { close(); }

  /// The agent ends its ranks by this time, even if this process is frozen.
  void cap_lease(Instant end);
  [[nodiscard]] bool is_open() const { return static_cast<bool>(caps_); }

 private:
  struct End {
    std::unique_ptr<ByteStream> stream{};
    std::string unwritten{};
    bool is_blocked = false;
  };

  void join(End& from, End& to);
  void flush(End& to);
  void close();

  EventLoop& loop_;
  End head_;
  End agent_;
  Descriptor caps_;
  Instant cap_;
  bool has_agent_ended_ = false;
};

}  // namespace trun
