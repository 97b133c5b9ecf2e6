#include "orchestrator/agent/servers/probes.hpp"

#include <cerrno>

#include "base/digest.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// Long enough for a lost SYN to be sent twice more.
constexpr Duration probe_timeout = 5s;
constexpr std::size_t answer_bytes_max = 1024;
// The first host is probed by all the others at once.
constexpr std::size_t probers_expected = 4096;
constexpr std::string_view wrong_machine = "another machine answers at that address";

}  // namespace

Probes::Probes(EventLoop& loop, std::string token, HostIndex own_host, SendToLauncher send)
    : loop_(loop), token_(std::move(token)), own_host_(own_host), send_(std::move(send)) {}

std::string Probes::proof(std::string_view role, HostIndex host) const {
  return digest_of(formatted("{} {} {}", role, host, token_));
}

void Probes::listen(std::vector<InterfaceAddress>& addresses) {
  const auto answer = [this](std::string_view question, std::unique_ptr<Channel>& caller) {
    if (secrets_equal(question, proof("question", own_host_))) {
      caller->send(Lane::control, share(proof("answer", own_host_)));
    }
  };
  for (InterfaceAddress& each : addresses) {
    const auto address = IpAddress::parse(each.address);
    Descriptor listener = address && !address->is_loopback() ? listen_on(*address) : Descriptor();
    if (!listener) continue;
    each.probe_port =
        listeners_.emplace_back(loop_, std::move(listener), probers_expected, answer).port();
  }
}

void Probes::probe(const ProbeTarget& target) {
  const auto address = IpAddress::parse(target.address);
  if (!address) throw ProtocolError("a probe without an address");
  Attempt& attempt = attempts_.emplace_back(loop_, target);
  attempt.socket = begin_connect({*address, target.port});
  if (!attempt.socket) {
    conclude(attempt, errno_text(errno));
    return;
  }
  attempt.watcher.emplace(loop_, attempt.socket.get()).when_writable([this, &attempt] {
    ask(attempt);
  });
  attempt.timer.start(probe_timeout, [this, &attempt] {
    conclude(attempt, "timed out after " + format_duration(probe_timeout));
  });
}

void Probes::ask(Attempt& attempt) {
  attempt.watcher.reset();
  if (const int error = connect_error(attempt.socket.get()); error != 0) {
    conclude(attempt, errno_text(error));
    return;
  }
  const auto judge = [this, &attempt](std::string_view answer) {
    conclude(attempt,
             std::string(answer == proof("answer", attempt.target.host) ? "" : wrong_machine));
  };
  attempt.channel = std::make_unique<Channel>(
      loop_, std::make_unique<DescriptorStream>(loop_, std::move(attempt.socket)), answer_bytes_max,
      Channel::Handlers{.on_message = judge, .on_end = [judge](const std::string&) { judge(""); }});
  attempt.channel->send(Lane::control, share(proof("question", attempt.target.host)));
}

void Probes::conclude(Attempt& attempt, std::string failure) {
  attempt.timer.cancel();
  attempt.watcher.reset();
  attempt.socket.reset();
  if (attempt.channel) attempt.channel->close();
  send_(ProbeResult{attempt.target, std::move(failure)});
}

void Probes::close() {
  listeners_.clear();
  attempts_.clear();
}

}  // namespace trun
