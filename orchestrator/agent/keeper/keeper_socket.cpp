#include "orchestrator/agent/keeper/keeper_socket.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "transport/protocol/rank_messages.hpp"

namespace trun {

KeeperSocket::KeeperSocket(Descriptor socket)
    : socket_(std::move(socket)), decoder_(message_bytes_max), buffer_(16384, '\0') {}

void KeeperSocket::send(std::string message) {
  encoder_.push(Lane::control, share(std::move(message)));
  flush();
}

void KeeperSocket::flush() {
  while (has_unsent()) {
    const std::string_view bytes = encoder_.pending();
    const ssize_t sent =
        ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    // Any other failure means that the reader has gone.
    encoder_.consume(sent < 0 ? bytes.size() : static_cast<std::size_t>(sent));
  }
}

std::optional<std::string> KeeperSocket::receive() {
  while (true) {
    if (auto message = decoder_.next(unread_)) return message;
    const ssize_t count = ::recv(socket_.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (count <= 0) {
      has_ended_ = count == 0 || errno != EAGAIN;
      return std::nullopt;
    }
    unread_ = {buffer_.data(), static_cast<std::size_t>(count)};
  }
}

}  // namespace trun
