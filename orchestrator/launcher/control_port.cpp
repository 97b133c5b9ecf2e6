#include "orchestrator/launcher/control_port.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "orchestrator/record/json.hpp"
#include "transport/descriptor_stream.hpp"
#include "transport/rank_messages.hpp"
#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t request_bytes_max = 256;

Descriptor open_socket(const std::string& job_id, decltype(&::connect) bind_or_connect) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t size =
      ("trun-job-" + job_id).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind_or_connect(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                      static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size)) != 0) {
    socket.reset();
  }
  return socket;
}

/// The process at the other end, if it is this user's.
std::optional<pid_t> trusted_peer(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != ::geteuid())
    return std::nullopt;
  return peer.pid;
}

}  // namespace

ControlPort::ControlPort(EventLoop& loop, const std::string& job_id, OnRequest on_request)
    : loop_(loop), on_request_(std::move(on_request)), listener_(open_socket(job_id, ::bind)) {
  if (!listener_ || ::listen(listener_.get(), SOMAXCONN) != 0) return;
  watcher_.emplace(loop, listener_.get()).when_readable([this] { accept(); });
}

void ControlPort::accept() {
  watcher_->when_readable([this] { accept(); });
  Descriptor socket = accept_from(listener_.get());
  if (!socket || !trusted_peer(socket)) return;
  const std::uint64_t serial = ++serial_;
  callers_[serial].channel = std::make_unique<Channel>(
      loop_, std::make_unique<DescriptorStream>(loop_, std::move(socket)), request_bytes_max,
      Channel::Handlers{.on_message =
                            [this, serial](std::string_view request) {
                              callers_.at(serial).request = request;
                              on_request_(std::string(request));
                            },
                        .on_end =
                            [this, serial](const std::string&) {
                              loop_.retire(std::move(callers_.extract(serial).mapped().channel));
                            }});
}

void ControlPort::answer(std::string_view request, std::string text) {
  const SharedBytes bytes = share(std::move(text));
  for (auto& [serial, caller] : callers_) {
    if (caller.request != request) continue;
    caller.request.clear();
    caller.channel->send(Lane::control, bytes);
  }
}

ControlClient::ControlClient(const std::string& job_id) : socket_(open_socket(job_id, ::connect)) {
  const auto peer = trusted_peer(socket_);
  if (!peer) socket_.reset();
  launcher_ = peer.value_or(0);
}

void ControlClient::send(std::string_view request) const {
  FrameEncoder encoder;
  encoder.push(Lane::control, share(std::string(request)));
  const std::string_view frame = encoder.pending();
  ::send(socket_.get(), frame.begin(), frame.size(), MSG_NOSIGNAL);
}

std::optional<std::string> ControlClient::await_answer(Duration patience) const {
  FrameDecoder decoder(message_bytes_max);
  std::array<char, 65536> buffer;
  pollfd entry{.fd = socket_.get(), .events = POLLIN, .revents = 0};
  while (socket_ &&
         ::poll(&entry, 1, static_cast<int>(std::min<Duration::rep>(patience.count(), INT32_MAX))) >
             0) {
    const ssize_t count = ::read(socket_.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    std::string_view bytes(buffer.data(), static_cast<std::size_t>(count));
    if (auto answer = decoder.next(bytes)) return answer;
  }
  return std::nullopt;
}

ControlClient reach_launcher(const Record& record) {
  if (has_ended(record.status.state)) {
    throw UsageError(formatted("job {} is not running; see trun status {}", record.id, record.id));
  }
  ControlClient client(record.id);
  if (client) return client;
  throw UsageError(
      formatted("the launcher of job {} is out of reach; run this on {}, as the same user",
                record.id, printable(record.launcher_host)));
}

void refresh_ranks(Record& record) {
  if (has_ended(record.status.state) || record.status.suspended) return;
  const ControlClient launcher(record.id);
  launcher.send(control::ranks);
  const std::string answer = launcher.await_answer(500ms).value_or("");
  if (answer.empty()) return;
  // The launcher may be ahead of the record, and a state is shown only with what goes with it.
  std::vector<RankStatus> latest = parse_ranks_file(answer);
  for (std::size_t at = 0; at < std::min(latest.size(), record.status.ranks.size()); ++at) {
    RankStatus& rank = record.status.ranks[at];
    if (rank.pid == latest[at].pid && rank.state == latest[at].state) rank = std::move(latest[at]);
  }
}

}  // namespace trun
