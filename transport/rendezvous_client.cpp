#include "transport/rendezvous_client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>

#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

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

[[noreturn]] void throw_agent_gone() {
  throw Error(exit_status::host, "lost the connection to trun's agent; the job is ending");
}

}  // namespace

std::optional<RankIdentity> RankIdentity::from_environment() {
  const char* rendezvous = std::getenv("TRUN_RENDEZVOUS");
  if (rendezvous == nullptr) return std::nullopt;
  return RankIdentity{.rank = required_number("RANK"),
                      .world_size = required_number("WORLD_SIZE"),
                      .rendezvous = rendezvous,
                      .token = required("TRUN_TOKEN")};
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
    wait_for(POLLOUT);
    error = connect_error(socket_.get());
  }
  if (error != 0) {
    throw Error(exit_status::host,
                formatted("cannot reach trun's agent at {}: {}; has the job ended?",
                          identity.rendezvous, errno_text(error)));
  }
  send(RankHello{.token = identity.token, .rank = identity.rank});
}

Answer RendezvousClient::call(Call call) {
  send(std::move(call));
  Answer answer;
  while (true) {
    ToRank message = receive();
    if (auto* payloads = std::get_if<Payloads>(&message)) {
      answer.payloads = std::move(payloads->items);
    } else {
      answer.verdict = std::get<Verdict>(std::move(message));
      return answer;
    }
  }
}

void RendezvousClient::send(const FromRank& message) {
  FrameEncoder encoder;
  encoder.push(Lane::control, share(encode_variant(message)));
  for (auto bytes = encoder.pending(); !bytes.empty(); bytes = encoder.pending()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      encoder.consume(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN || errno == EINTR) {
      wait_for(POLLOUT);
    } else {
      return;  // The agent may have said why it hung up; receive() tells.
    }
  }
}

ToRank RendezvousClient::receive() {
  while (true) {
    if (const auto message = decoder_.next(unread_)) return decode_variant<ToRank>(*message);
    wait_for(POLLIN);
    const ssize_t count = ::recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) throw_agent_gone();
    if (count > 0) unread_ = std::string_view(buffer_).substr(0, static_cast<std::size_t>(count));
  }
}

void RendezvousClient::wait_for(short events) const {
  pollfd entry{.fd = socket_.get(), .events = events, .revents = 0};
  while (::poll(&entry, 1, -1) < 0 && errno == EINTR) {
  }
}

}  // namespace trun
