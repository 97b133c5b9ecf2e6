#include "transport/protocol/authenticating_listener.hpp"

#include "base/error.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

constexpr std::size_t first_message_bytes_max = 1024;

}  // namespace

AuthenticatingListener::AuthenticatingListener(EventLoop& loop, Descriptor listener,
                                               std::size_t callers_expected,
                                               Authenticate authenticate, OpenStream open_stream)
    : loop_(loop),
      authenticate_(std::move(authenticate)),
      open_stream_(std::move(open_stream)),
      listener_(
          loop, std::move(listener), [this](Descriptor socket) { add_caller(std::move(socket)); },
          callers_expected) {}

std::uint16_t AuthenticatingListener::port() const { return local_port(listener_.descriptor()); }

void AuthenticatingListener::add_caller(Descriptor socket) {
  std::unique_ptr<ByteStream> stream;
  try {
    stream = open_stream_ ? open_stream_(std::move(socket))
                          : std::make_unique<DescriptorStream>(loop_, std::move(socket));
  } catch (const Error&) {
    return;
  }
  const CallerId caller = listener_.add_pending([this](CallerId overdue) { forget(overdue); });
  const auto on_message = [this, caller](std::string_view message) {
    authenticate_(message, pending_.at(caller));
    forget(caller);
  };
  const auto on_end = [this, caller](const std::string&) { forget(caller); };
  pending_[caller] =
      std::make_unique<Channel>(loop_, std::move(stream), first_message_bytes_max,
                                Channel::Handlers{.on_message = on_message, .on_end = on_end});
}

/// Closes the caller's channel, unless `authenticate_` has taken it.
void AuthenticatingListener::forget(CallerId caller) {
  if (std::unique_ptr<Channel>& channel = pending_.at(caller)) {
    channel->close();
    loop_.retire(std::move(channel));
  }
  pending_.erase(caller);
  listener_.remove_pending(caller);
}

}  // namespace trun
