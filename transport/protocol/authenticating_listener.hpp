// A listening port whose callers must authenticate with their first message.
#pragma once

#include <map>
#include <optional>

#include "base/descriptor.hpp"
#include "transport/io/loop_listener.hpp"
#include "transport/protocol/channel.hpp"

namespace trun {

/// Anyone can reach the port, so a caller gets little memory and limited time until its first
/// message has been checked.
class AuthenticatingListener {
 public:
  /// To admit the caller, this takes the channel and sets its handlers. Otherwise the caller is
  /// dropped, as it is if this throws ProtocolError.
  using Authenticate =
      std::function<void(std::string_view first_message, std::unique_ptr<Channel>& caller)>;

  /// Puts a stream over a caller's socket. If it throws Error, the caller is dropped.
  using OpenStream = std::function<std::unique_ptr<ByteStream>(Descriptor socket)>;

  /// `callers_expected` is how many rightful callers may connect at the same moment.
  AuthenticatingListener(EventLoop& loop, Descriptor listener, std::size_t callers_expected,
                         Authenticate authenticate, OpenStream open_stream = {});

  [[nodiscard]] std::uint16_t port() const;

 private:
  void add_caller(Descriptor socket);
  void forget(CallerId caller);

  EventLoop& loop_;
  Authenticate authenticate_;
  OpenStream open_stream_;
  std::map<CallerId, std::unique_ptr<Channel>> pending_;
  LoopListener listener_;
};

}  // namespace trun
