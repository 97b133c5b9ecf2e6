#include "orchestrator/head/voter_dial.hpp"

#include <cerrno>
#include <utility>

#include "transport/connect/bootstrap.hpp"
#include "transport/connect/tls_stream.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

constexpr Duration retry_pause = 50ms;
// A voter that refuses for this long has ended, and not just been slow to start.
constexpr Duration refusal_patience = 2s;

}  // namespace

VoterDial::VoterDial(EventLoop& loop, Target target, Dialer::Done done)
    : loop_(loop), target_(std::move(target)), done_(std::move(done)) {
  retry_timer_.start(0ms, [this] { connect(); });
  deadline_timer_.start(target_.timeout, [this] {
    finish(nullptr, "no answer for " + format_duration(target_.timeout) + " (--connect-timeout)");
  });
}

void VoterDial::connect() {
  Descriptor socket =
      begin_connect({IpAddress::parse(target_.endpoint.address).value(), target_.endpoint.port});
  if (!socket) return retry_or_fail(errno_text(errno));
  stream_ = open_tls(loop_, std::move(socket), TlsRole::client, target_.secret);
  FrameEncoder encoder;
  encoder.push(Lane::control, share(encode(target_.hello)));
  unsent_ = encoder.pending();
  received_.clear();
  stream_->set_handlers({.on_data =
                             [this](std::string_view bytes) {
                               received_ += bytes;
                               if (received_.starts_with(agent_greeting))
                                 finish(std::move(stream_), "");
                             },
                         .on_writable = [this] { send_hello(); },
                         .on_end = [this](const StreamEnd& end) { retry_or_fail(end.reason); }});
  send_hello();
}

void VoterDial::send_hello() { unsent_.erase(0, stream_->write_some(unsent_)); }

void VoterDial::retry_or_fail(const std::string& reason) {
  drop_stream();
  if (reason == errno_text(ECONNREFUSED) && Clock::now() - began_ >= refusal_patience) {
    finish(nullptr, "the job's voter there has ended; trun add gives the job a new one");
  } else {
    retry_timer_.start(retry_pause, [this] { connect(); });
  }
}

void VoterDial::finish(std::unique_ptr<ByteStream> stream, const std::string& failure) {
  retry_timer_.cancel();
  deadline_timer_.cancel();
  drop_stream();
  std::exchange(done_, nullptr)(std::move(stream), Error(ErrorCode::system, failure));
}

void VoterDial::drop_stream() {
  if (!stream_) return;
  stream_->silence();
  loop_.retire(std::move(stream_));
}

}  // namespace trun
