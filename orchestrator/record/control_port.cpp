#include "orchestrator/record/control_port.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/abstract_socket.hpp"
#include "base/text.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/protocol/rank_messages.hpp"

namespace trun {
namespace {

constexpr std::size_t request_bytes_max = 65536;

std::string control_socket_name(const std::string& job_id) { return "trun-job-" + job_id; }

}  // namespace

ControlPort::ControlPort(EventLoop& loop, const std::string& job_id, OnRequest on_request)
    : loop_(loop), on_request_(std::move(on_request)) {
  Descriptor socket = listen_abstract(control_socket_name(job_id));
  if (!socket) return;
  listener_.emplace(loop, std::move(socket),
                    [this](Descriptor caller) { add_caller(std::move(caller)); });
}

/// The kernel tells who the caller is, so it is never pending.
void ControlPort::add_caller(Descriptor socket) {
  if (!trusted_peer(socket)) return;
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

ControlClient::ControlClient(const std::string& job_id)
    : socket_(connect_abstract(control_socket_name(job_id))) {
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

std::optional<ControlClient> reach_launcher(const Record& record) {
  if (has_ended(record.status.state)) return std::nullopt;
  ControlClient client(record.id);
  if (client) return client;
  if (has_ended(find_record(record.id).status.state)) return std::nullopt;
  throw UsageError(
      formatted("the launcher of job {} is out of reach; run this on {}, as the same user",
                record.id, printable(record.launcher_host)));
}

void refresh_ranks(Record& record) {
  if (has_ended(record.status.state) || record.status.suspended) return;
  const ControlClient launcher(record.id);
  launcher.send(control::ranks);
  take_live_ranks(record, launcher.await_answer(500ms).value_or(""));
}

void take_live_ranks(Record& record, const std::string& answer) {
  if (answer.empty()) return;
  // The launcher may be ahead of the record, and a state is shown only with what goes with it.
  std::vector<RankStatus> latest = parse_ranks_file(answer);
  for (std::size_t at = 0; at < std::min(latest.size(), record.status.ranks.size()); ++at) {
    RankStatus& rank = record.status.ranks[at];
    if (rank.pid == latest[at].pid && rank.state == latest[at].state) rank = std::move(latest[at]);
  }
}

}  // namespace trun
