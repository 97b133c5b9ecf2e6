#include "worker/core/rendezvous_client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

constexpr Duration idle_interval = 100ms;

std::string required(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw UsageError(formatted("{} is unset; trun sets it for a rank", name));
  return value;
}

std::uint32_t required_number(const char* name) {
  const std::string text = required(name);
  const auto number = parse_unsigned(text);
  if (!number || *number > UINT32_MAX) {
    throw UsageError(formatted("{} is {}, not the number that trun set", name, quote(text)));
  }
  return static_cast<std::uint32_t>(*number);
}

}  // namespace

std::optional<RankIdentity> RankIdentity::from_environment() {
  const char* rendezvous = std::getenv("TRUN_RENDEZVOUS");
  if (rendezvous == nullptr || std::getenv("TRUN_POOL") != nullptr) return std::nullopt;
  return RankIdentity{.rank = Rank(required_number("RANK")),
                      .world_size = required_number("WORLD_SIZE"),
                      .rendezvous = rendezvous,
                      .token = required("TRUN_TOKEN"),
                      .local_rank = required_number("LOCAL_RANK"),
                      .local_world_size = required_number("LOCAL_WORLD_SIZE"),
                      .node_rank = required_number("NODE_RANK"),
                      .attempt = required_number("TRUN_ATTEMPT")};
}

RendezvousClient::RendezvousClient(const RankIdentity& identity) : buffer_(65536, '\0') {
  const auto endpoint = Endpoint::parse(identity.rendezvous);
  if (!endpoint) {
    throw UsageError(formatted("TRUN_RENDEZVOUS is {}, not the address and port that trun set",
                               quote(identity.rendezvous)));
  }
  socket_ = begin_connect(*endpoint);
  int error = errno;
  if (socket_) {
    wait_until_writable();
    error = connect_error(socket_.get());
  }
  if (error != 0) {
    throw Error(ErrorCode::system,
                formatted("cannot reach trun's agent at {}: {}; has the job ended?",
                          identity.rendezvous, errno_text(error)));
  }
  send(RankHello{.token = identity.token, .rank = identity.rank});
}

Answer RendezvousClient::call(Call call, const std::function<void()>& while_idle) {
  send(std::move(call));
  Answer answer;
  while (true) {
    std::optional<ToRank> message = receive(while_idle ? idle_interval : 3600s);
    if (!message) {
      if (while_idle) while_idle();
    } else if (auto* payloads = std::get_if<Payloads>(&*message)) {
      answer.payloads = std::move(payloads->items);
    } else if (auto* result = std::get_if<CallResult>(&*message)) {
      answer.result = std::move(*result);
      return answer;
    }
  }
}

std::optional<Alarm> RendezvousClient::take_alarm(Duration patience) {
  std::optional<ToRank> message = receive(patience);
  Alarm* alarm = message ? std::get_if<Alarm>(&*message) : nullptr;
  return alarm != nullptr ? std::optional(std::move(*alarm)) : std::nullopt;
}

std::optional<PoolNews> RendezvousClient::take_news(Duration patience) {
  while (std::optional<ToRank> message = receive(patience, ErrorCode::system)) {
    if (auto* news = std::get_if<PoolNews>(&*message)) return std::move(*news);
    if (const auto* refusal = std::get_if<CallResult>(&*message)) {
      throw Error(ErrorCode::system, refusal->message);
    }
  }
  return std::nullopt;
}

void RendezvousClient::hang_up() { ::shutdown(socket_.get(), SHUT_WR); }

void RendezvousClient::send(const FromRank& message) {
  FrameEncoder encoder;
  encoder.push(Lane::control, share(encode_variant(message)));
  for (auto bytes = encoder.pending(); !bytes.empty(); bytes = encoder.pending()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      encoder.consume(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN || errno == EINTR) {
      wait_until_writable();
    } else {
      return;
    }
  }
}

std::optional<ToRank> RendezvousClient::receive(Duration patience, ErrorCode if_gone) {
  while (true) {
    if (const auto message = decoder_.next(unread_)) return decode_variant<ToRank>(*message);
    pollfd entry{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    if (::poll(&entry, 1, static_cast<int>(patience.count())) <= 0) return std::nullopt;
    const ssize_t count = ::recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
      throw Error(if_gone, "lost the connection to trun's agent; the job is ending");
    }
    if (count > 0) unread_ = std::string_view(buffer_).substr(0, static_cast<std::size_t>(count));
  }
}

void RendezvousClient::wait_until_writable() const {
  pollfd entry{.fd = socket_.get(), .events = POLLOUT, .revents = 0};
  while (::poll(&entry, 1, -1) < 0 && errno == EINTR) {
  }
}

}  // namespace trun
