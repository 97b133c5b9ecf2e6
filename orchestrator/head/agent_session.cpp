#include "orchestrator/head/agent_session.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "orchestrator/agent/agent.hpp"
#include "transport/connect/own_binary.hpp"
#include "transport/io/descriptor_stream.hpp"

namespace trun {

AgentSession::AgentSession(EventLoop& loop, std::unique_ptr<ByteStream> head, Instant lease_end)
    : loop_(loop), head_{std::move(head)} {
  Pipe caps = make_pipe();
  caps_ = std::move(caps.writer);
  set_non_blocking(caps_.get());
  cap_lease(lease_end);
  auto [ours, theirs] = make_socket_pair();
  const Spawned agent = spawn({.program = own_binary_path(),
                               .arguments = {"trun", capped_agent_argument},
                               .standard_streams = {theirs.get(), theirs.get(), -1},
                               .dies_with_parent = false,
                               .extra_descriptor = {{caps.reader.get(), lease_cap_descriptor}}});
  if (agent.error != 0) {
    close();
    throw Error(ErrorCode::system, "cannot start an agent: " + errno_text(agent.error));
  }
  agent_.stream = std::make_unique<DescriptorStream>(loop, std::move(ours));
  join(head_, agent_);
  join(agent_, head_);
}

void AgentSession::cap_lease(Instant end) {
  if (caps_ && end > cap_ && ::write(caps_.get(), &end, sizeof end) == sizeof end) cap_ = end;
}

void AgentSession::join(End& from, End& to) {
  from.stream->set_handlers({.on_data =
                                 [this, &to](std::string_view bytes) {
                                   to.unwritten += bytes;
                                   if (!to.is_blocked) flush(to);
                                 },
                             .on_writable = [this, &from] { flush(from); },
                             .on_end =
                                 [this, &from](const StreamEnd& /*end*/) {
                                   has_agent_ended_ = true;
                                   if (&from == &head_ || head_.unwritten.empty()) close();
                                 }});
}

void AgentSession::flush(End& to) {
  to.unwritten.erase(0, to.stream->write_some(to.unwritten));
  to.is_blocked = !to.unwritten.empty();
  if (has_agent_ended_ && head_.unwritten.empty()) close();
}

void AgentSession::close() {
  caps_.reset();
  for (End* end : {&head_, &agent_}) {
    if (!end->stream) continue;
    end->stream->silence();
    loop_.retire(std::move(end->stream));
  }
}

}  // namespace trun
