#include "orchestrator/launcher/host_sessions.hpp"

namespace trun {
namespace {

/// Returns nothing for the launch machine itself.
std::optional<SshTarget> target_of(const Host& host) {
  if (host.is_local) return std::nullopt;
  return SshTarget{host.name, host.user, host.port, host.identity};
}

}  // namespace

HostSessions::HostSessions(EventLoop& loop, const std::vector<Host>& hosts, DialOptions options,
                           Handlers handlers)
    : loop_(loop),
      hosts_(hosts),
      handlers_(std::move(handlers)),
      dialer_(loop, std::move(options)),
      sessions_(hosts.size()) {}

void HostSessions::connect(HostIndex host) {
  const std::uint64_t serial = ++sessions_[host].serial;
  const auto done = [this, host, serial](std::unique_ptr<ByteStream> stream, const Error& failure) {
    const bool is_wanted = serial == sessions_[host].serial;
    if (is_wanted && stream) {
      adopt(host, std::move(stream));
    } else if (is_wanted) {
      handlers_.on_end(host, failure);
    } else if (stream) {
      stream->silence();
      loop_.retire(std::move(stream));
    }
  };
  if (head_ != nullptr) {
    head_->dial(host, done);
  } else {
    dialer_.dial(target_of(hosts_[host]), done);
  }
}

void HostSessions::adopt(HostIndex host, std::unique_ptr<ByteStream> stream) {
  const auto on_message = [this, host](std::string_view bytes) {
    handlers_.on_message(host, decode_from_agent(bytes));
  };
  const auto on_end = [this, host](const std::string& reason) {
    handlers_.on_end(host, Error(ErrorCode::system, reason));
  };
  sessions_[host].channel = std::make_unique<Channel>(loop_, std::move(stream), message_bytes_max,
                                                      Channel::Handlers{on_message, on_end});
  sessions_[host].channel->pace();
  handlers_.on_connected(host);
}

void HostSessions::disconnect(HostIndex host) {
  Session& session = sessions_[host];
  ++session.serial;
  if (session.channel) session.channel->close();
}

void HostSessions::send(std::span<const HostIndex> hosts, const ToAgent& message) {
  const Encoded encoded = encode_to_agent(message);
  for (const HostIndex host : hosts) {
    if (const auto& channel = sessions_[host].channel) channel->send(encoded.lane, encoded.bytes);
  }
}

}  // namespace trun
