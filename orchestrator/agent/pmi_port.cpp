#include "orchestrator/agent/pmi_port.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace trun {

PmiPort::PmiPort(EventLoop& loop, const Start& start, RendezvousPort& rendezvous,
                 std::function<void(Rank, int)> on_abort)
    : loop_(loop),
      world_size_(start.world_size),
      rendezvous_(rendezvous),
      on_abort_(std::move(on_abort)),
      pmi_(start.world_size, start.process_mapping) {}

Descriptor PmiPort::open(Rank rank) {
  auto [ours, theirs] = make_socket_pair();
  Line& line = lines_.try_emplace(rank, std::move(ours)).first->second;
  line.watcher.emplace(loop_, line.socket.get()).when_readable([this, rank] { read(rank); });
  return std::move(theirs);
}

void PmiPort::read(Rank rank) {
  Line& line = lines_.at(rank);
  std::array<char, Pmi::line_bytes_max> buffer;
  const ssize_t count = ::read(line.socket.get(), buffer.data(), buffer.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) return;
  line.unread.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  try {
    for (std::size_t end = 0; (end = line.unread.find('\n')) != std::string::npos;
         line.unread.erase(0, end + 1)) {
      serve(rank, std::string_view(line.unread).substr(0, end));
    }
    if (line.unread.size() > Pmi::line_bytes_max) throw ProtocolError("a PMI line is too long");
    line.watcher->when_readable([this, rank] { read(rank); });
  } catch (const ProtocolError&) {
    lines_.erase(rank);
  }
}

void PmiPort::serve(Rank rank, std::string_view request) {
  Pmi::Answer answer = pmi_.handle(rank, request);
  if (!answer.line.empty()) say(rank, answer.line);
  if (answer.abort) on_abort_(rank, *answer.abort);
  if (!answer.barrier) return;
  Call call{.signature = {.collective = Collective::pmi, .world_size = world_size_},
            .payload = std::move(*answer.barrier)};
  // Ranks may reach MPI_Finalize any time apart.
  if (std::exchange(lines_.at(rank).has_met, true)) call.timeout = 0ms;
  rendezvous_.call_for(rank, std::move(call),
                       [this, rank](const Verdict& verdict, const SharedBytes& payloads) {
                         if (verdict.status != CallStatus::ok || !payloads)
                           return on_abort_(rank, 1);
                         if (std::exchange(last_learnt_, payloads) != payloads)
                           pmi_.learn(std::get<Payloads>(decode_variant<ToRank>(*payloads)).items);
                         say(rank, "cmd=barrier_out");
                       });
}

/// A client reads each reply before its next request, so the socket always has room.
void PmiPort::say(Rank rank, const std::string& line) {
  const std::string whole = line + "\n";
  if (lines_.contains(rank))
    ::send(lines_.at(rank).socket.get(), whole.data(), whole.size(), MSG_NOSIGNAL);
}

}  // namespace trun
