#include "transport/doorway.hpp"

#include <cerrno>

#include "transport/descriptor_stream.hpp"
#include "transport/tcp.hpp"

namespace trun {
namespace {

constexpr std::size_t first_message_bytes_max = 1024;
constexpr Duration first_message_wait = 10s;
// Beyond the expected callers; then the one that has waited longest is dropped.
constexpr std::size_t spare_places = 256;
constexpr int accepts_per_turn = 32;

}  // namespace

Doorway::Doorway(EventLoop& loop, Descriptor listener, std::size_t callers_expected, Judge judge)
    : loop_(loop),
      listener_(std::move(listener)),
      watcher_(loop, listener_.get()),
      pause_(loop),
      strangers_max_(callers_expected + spare_places),
      judge_(std::move(judge)) {
  watcher_.when_readable([this] { accept(); });
}

std::uint16_t Doorway::port() const { return local_port(listener_.get()); }

void Doorway::accept() {
  for (int count = 0; count < accepts_per_turn; ++count) {
    Descriptor socket = accept_from(listener_.get());
    if (!socket && errno == EAGAIN) break;
    if (!socket) {  // Out of descriptors, most likely: the listener would stay readable.
      pause_.start(50ms, [this] { accept(); });
      return;
    }
    if (strangers_.size() == strangers_max_) drop(strangers_.begin()->first);
    const std::uint64_t serial = ++serial_;
    Stranger& stranger = strangers_.try_emplace(serial, loop_).first->second;
    stranger.patience.start(first_message_wait, [this, serial] { drop(serial); });
    stranger.channel = std::make_unique<Channel>(
        loop_, std::make_unique<DescriptorStream>(loop_, std::move(socket)),
        first_message_bytes_max,
        Channel::Handlers{.on_message =
                              [this, serial](std::string_view message) {
                                judge_(message, strangers_.at(serial).channel);
                                drop(serial);
                              },
                          .on_end = [this, serial](const std::string&) { drop(serial); }});
  }
  watcher_.when_readable([this] { accept(); });
}

void Doorway::drop(std::uint64_t serial) {
  if (std::unique_ptr<Channel>& channel = strangers_.at(serial).channel) {
    channel->close();
    loop_.retire(std::move(channel));
  }
  strangers_.erase(serial);
}

}  // namespace trun
